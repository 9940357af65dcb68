from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.prompt.builder import ChatFrame, PromptBuilder
from lightning_rerank.prompt.tokens import TextEncoder
from lightning_rerank.ranking.documents import Splitter
from lightning_rerank.ranking.driver import as_run
from tests import tiny
from tests.ranking.scorers import SCHEDULES, Recorded, method, scorer_settings

pieces = [*tiny.WORDS, " ", " ", " ", "\n", "[B]", "[12]", "x[i]", "é", "山川", "🙂", "<|im_end|>"]
texts = st.lists(st.sampled_from(pieces), max_size=60).map("".join)


def template(limit, kind="bytes"):
    wording = scorer_settings("first").prompt
    return PromptBuilder(TextEncoder(tiny.tokenizer(kind)), wording, ChatFrame("", ""), limit, None)


def layouts(template):
    return [
        scorer_settings("first").bound(builder=template),
        scorer_settings("set").bound(builder=template),
    ]


def split(document, limit, most):
    return Splitter(layouts(template(limit))[1], most)(document)


def best_number(prompt):
    return [float(max(map(int, each.text.split()))) for each in prompt.candidates]


@pytest.mark.parametrize("kind", ["bytes", "merging", "metaspace"])
@settings(max_examples=50)
@given(text=texts.filter(str.strip), title=st.just("") | texts, limit=st.integers(16, 40))
def test_the_model_reads_every_part_whole_and_no_text_is_lost(kind, text, title, limit):
    for cutting, whole in zip(*(layouts(template(n, kind)) for n in (limit, 9999)), strict=True):
        parts = Splitter(cutting, 1000)(Candidate("d", text, title))
        assert "".join("".join(part.text for part in parts).split()) == "".join(text.split())
        for part in parts:
            ranking = RankingList("q", "gold", (part,))
            assert cutting.encode(ranking) == whole.encode(ranking)


def test_parts_are_full_end_between_words_and_keep_the_title():
    document = Candidate("d", " ".join(tiny.WORDS), "gold")
    assert [part.passage for part in split(document, 7, 9)] == [
        "gold: river stone cloud maple",
        "gold: tiger piano lemon ocean",
        "gold: amber frost",
    ]
    assert split(document, 13, 9) == [document]


def test_a_long_title_leaves_half_the_room_to_the_text():
    parts = split(Candidate("d", "gold " * 4, " ".join(tiny.WORDS)), 7, 9)
    assert [part.passage for part in parts] == ["river stone cloud: gold gold"] * 2


@pytest.mark.parametrize("unit", ["river ", "山"])
def test_a_huge_document_is_tokenized_only_as_far_as_its_parts_reach(unit):
    lengths = []

    class Measured(TextEncoder):
        def _encode(self, texts, *, plain):
            lengths.extend(map(len, texts))
            return super()._encode(texts, plain=plain)

    measured = replace(template(8), encoder=Measured(tiny.tokenizer()))
    assert len(Splitter(layouts(measured)[1], 3)(Candidate("d", unit * 1_000_000))) == 3
    assert 100 < sum(lengths) < 5000


def test_a_limit_below_one_character_still_ends():
    parts = split(Candidate("d", "🙂山", "river"), 1, 5)
    assert [part.passage for part in parts] == ["🙂", "山"]


@pytest.mark.parametrize("name", SCHEDULES)
@settings(max_examples=25)
@given(
    values=st.permutations(range(100, 124)) | st.just(range(100, 124)),
    depth=st.integers(1, 9),
    shuffles=st.sampled_from([0, 2]),
)
def test_the_top_documents_are_settled_by_their_best_passages(name, values, depth, shuffles):
    rows = [values[start : start + 3] for start in range(0, 24, 3)]
    lists = [tiny.ranking([" ".join(map(str, row)) for row in rows])]
    layout = layouts(template(5))[0]  # One number to a passage.
    chosen = method(name, layout=layout, window=4, settle=3, max_passages=3, shuffles=shuffles)
    score = Recorded(best_number)
    (ranked,) = chosen.rerank(lists, score, depth)

    best = sorted(map(max, rows[:depth]), reverse=True)[:3]
    assert [max(rows[index]) for index in ranked.order[: len(best)]] == best
    assert [ranked.model_scores[index] for index in ranked.order[: len(best)]] == best
    assert ranked.order[depth:] == list(range(depth, 8))
    assert sorted(as_run(lists, [ranked])["q"]) == [f"d{index}" for index in range(8)]
    assert len(score.prompts) <= chosen.count_prompts(lists, depth)
    assert max(map(len, score.prompts)) <= chosen.width(depth)


def test_documents_that_share_their_best_passage_are_not_ordered_by_position():
    chosen = method(scorer="set", layout=layouts(template(5))[1], max_passages=2)
    documents = [Candidate("", text) for text in ("999 111", "999 222", "333 999", "999")]
    lists = [RankingList("q", "gold", tuple(each)) for each in (documents, documents[::-1])]
    forward, backward = chosen.rerank(lists, Recorded(best_number))
    assert lists[0].take(forward.order) == lists[1].take(backward.order)


def test_the_check_counts_passages_not_documents():
    lists, layout = [tiny.ranking(["111 222 333"] * 10)], layouts(template(5))[0]
    method("single", layout=layout, max_passages=2).check(lists)
    with pytest.raises(InputError, match="too few for 30"):
        method("single", layout=layout, max_passages=3).check(lists)


def test_splitting_needs_a_tokenizer():
    with pytest.raises(InputError, match=r"schedule\.max_passages needs a model"):
        method(max_passages=2)


@pytest.mark.parametrize(("name", "from_model"), [("single", True), ("pairwise", False)])
def test_a_document_has_its_best_passages_score_if_that_is_the_models(name, from_model):
    chosen = method(name, layout=layouts(template(5))[0], max_passages=2)
    score = Recorded(lambda prompt: [value - 100 for value in best_number(prompt)])
    (ranked,) = chosen.rerank([tiny.ranking(["104 103", "101 102"])], score)
    assert (ranked.scores, ranked.from_model) == ([4, 2] if from_model else [2, 1], from_model)
