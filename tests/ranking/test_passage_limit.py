from collections.abc import Sequence

import pytest
from msgspec.structs import replace

from lightning_rerank import Reranker
from lightning_rerank.ranking.passage_limit import describe_cuts, limit_for_training
from lightning_rerank.scorers.blueprint import Blueprint
from tests import tiny


@pytest.fixture(scope="module")
def roomy(tmp_path_factory):
    return tiny.save_base(tmp_path_factory.mktemp("roomy"), max_position_embeddings=2**15)


def lists_of(words, size, query="where is gold"):
    """A word is a token."""
    return [tiny.ranking(["river " * words] * size, [1] + [0] * (size - 1), query)]


def chosen(base, lists, *overrides):
    settings = tiny.settings(f"model.name={base}", *overrides)
    blueprint = Blueprint.from_settings(settings)
    if settings.data.max_passage_tokens:
        return blueprint
    sizes = {"list_size": settings.data.list_size, "depth": settings.depth}
    return limit_for_training(blueprint, lists, lists, schedule=settings.schedule, **sizes)


@pytest.mark.parametrize(
    ("lists", "overrides", "limit"),
    [
        (lists_of(10, 4), [], 128),
        (lists_of(300, 4), [], 320),
        (lists_of(200, 4) * 99 + lists_of(3000, 4), [], 224),
        (lists_of(3000, 4), [], 512),
        (lists_of(3000, 20), [], 192),  # 4,096 tokens to a prompt.
        (lists_of(3000, 20), ["scorer=set"], 512),
        (lists_of(3000, 4), ["data.max_passage_tokens=7"], 7),
    ],
)
def test_the_limit_follows_the_data_up_to_a_ceiling(roomy, lists, overrides, limit):
    assert chosen(roomy, lists, *overrides).spec.max_passage_tokens == limit


@pytest.mark.parametrize("scorer", ["first", "generate", "set", "attention"])
@pytest.mark.parametrize(("size", "query_words"), [(3, 1), (12, 1), (3, 300)])
def test_the_longest_prompt_fits_the_context(base, scorer, size, query_words):
    lists = lists_of(600, size) + lists_of(600, size, "stone " * query_words)
    layout = chosen(base, lists, f"scorer={scorer}").scorer
    for with_answer in (False, True):
        layout.check(lists, size, with_answer=with_answer)


def test_a_model_with_no_data_takes_what_its_context_and_window_allow(base, roomy):
    def limit(folder, **options):
        reranker = Reranker.from_pretrained(folder, scorer="attention", **options)
        return reranker.scorer.builder.max_passage_tokens

    assert [limit(roomy), limit(roomy, window=5), limit(base, window=4)] == [192, 512, 160]
    assert limit(base) == 128  # Lists that are too long for this are refused, not cut unseen.
    assert limit(roomy, max_passage_tokens=7) == 7


def test_the_share_that_is_cut_counts_passages_and_characters(base):
    layout = chosen(base, lists_of(1, 2), "data.max_passage_tokens=10").scorer
    lists = lists_of(10, 3) + lists_of(30, 1)
    assert "cuts 25.0% of 4 sampled, and 33.7% of their text" in describe_cuts(layout, lists)
    assert "cuts none of 4" in describe_cuts(layout, lists, max_passages=3)
    titled = replace(lists[0].candidates[0], title="gold")
    assert "cuts 100.0%" in describe_cuts(layout, [replace(lists[0], candidates=(titled,))])


def test_a_sample_serves_for_any_number_of_lists(base):
    class Endless(Sequence):
        def __len__(self):
            return 10**12

        def __getitem__(self, index):
            return lists_of(1 + index % 20, 2)[0]

    layout = chosen(base, lists_of(1, 2), "data.max_passage_tokens=10").scorer
    assert describe_cuts(layout, Endless()) == describe_cuts(layout, Endless())
