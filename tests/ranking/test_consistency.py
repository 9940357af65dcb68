import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from lightning_rerank.ranking.consistency import aggregate
from tests.ranking.scorers import (
    AGGREGATES,
    SCHEDULES,
    Recorded,
    by_position,
    erratic,
    labelled,
    labels_of,
    method,
    permutations,
    schedule_keys,
)


def shuffled(longest):
    options = schedule_keys(), st.integers(1, 4), st.sampled_from(AGGREGATES)
    return given(permutations(longest), st.integers(1, longest), *options)


@pytest.mark.parametrize("name", SCHEDULES)
@settings(max_examples=30)
@shuffled(14)
def test_neither_input_order_nor_other_queries_matter(name, values, depth, keys, shuffles, how):
    chosen, score = method(name, shuffles=shuffles, aggregate=how, **keys), Recorded(erratic)
    ranking = labelled(values)
    (ranked,) = chosen.rerank([ranking], score, depth)
    assert chosen.order_free
    assert sorted(ranked.order) == list(range(len(values)))
    assert ranked.order[depth:] == list(range(depth, len(values)))
    assert (np.diff(np.float32(ranked.scores)) < 0).all()
    assert len(set(score.prompts)) == len(score.prompts) <= chosen.count_prompts([ranking], depth)

    other = replace(labelled(values[:depth][::-1] + values[depth:]), qid="another")
    _, again = chosen.rerank([labelled(range(5)), other], score, depth)
    assert labels_of(other, again) == labels_of(ranking, ranked)
    assert again.scores == ranked.scores


@pytest.mark.parametrize("name", SCHEDULES)
@settings(max_examples=30)
@shuffled(30)
def test_an_oracle_still_settles_the_top(name, values, depth, keys, shuffles, how):
    chosen, ranking = method(name, shuffles=shuffles, aggregate=how, **keys), labelled(values)
    (ranked,) = chosen.rerank([ranking], Recorded(), depth)
    best = sorted(values[:depth], reverse=True)[: keys["settle"]]
    assert labels_of(ranking, ranked)[: len(best)] == best


@pytest.mark.parametrize("how", AGGREGATES)
def test_one_set_of_rankings_gives_the_result_for_any_fewer_shuffles(how):
    lists, score = [labelled(range(12))], Recorded(erratic)
    (singles,) = method(window=6, shuffles=5).rank_shuffles(lists, score, 10)
    assert len({tuple(single.order) for single in singles}) == 5
    for count in range(1, 6):
        direct = method(window=6, shuffles=count, aggregate=how).rerank(lists, score, 10)
        assert [aggregate(lists[0], singles[:count], how)] == direct


@pytest.mark.parametrize("how", AGGREGATES)
def test_shuffles_undo_a_position_bias(how):
    score = Recorded(lambda prompt: np.add(prompt.labels, np.multiply(by_position(prompt), 0.6)))
    ranking = labelled([3, 0, 1, 2, 4])
    (once,) = method().rerank([ranking], score)
    (fused,) = method(shuffles=60, aggregate=how).rerank([ranking], score)
    assert labels_of(ranking, once) == [3, 4, 2, 1, 0]
    assert labels_of(ranking, fused) == [4, 3, 2, 1, 0]


def test_mean_gives_the_mean_of_the_models_scores_and_all_shuffles_share_a_call():
    score = Recorded(erratic)
    (ranked,) = method(shuffles=4, aggregate="mean").rerank([labelled(range(9))], score)
    (prompts,) = score.calls
    means = np.mean([np.take(erratic(each), np.argsort(each.labels)) for each in prompts], axis=0)
    assert ranked.scores == pytest.approx(means[ranked.order], abs=1e-5)
    assert ranked.model_scores == pytest.approx(dict(enumerate(means)))


def test_the_seed_chooses_the_shuffles():
    def order(seed):
        return method(shuffles=1, seed=seed).rerank([labelled(range(9))], Recorded(by_position))

    assert order(0) == order(0) != order(1)


def test_the_set_scorer_is_order_free_in_one_pass_and_then_needs_no_shuffles():
    free = [name for name in ["auto", *SCHEDULES] if method(name, scorer="set").order_free]
    assert free == ["auto", "single"]
    assert not method("single").order_free

    chosen, lists, score = method(scorer="set", shuffles=5), [labelled(range(9))], Recorded()
    assert chosen.rerank(lists, score) == method(scorer="set").rerank(lists, Recorded())
    assert len(score.prompts) == chosen.count_prompts(lists) == 1


@pytest.mark.parametrize(
    ("name", "keys", "length", "from_model"),
    [
        ("single", {}, 9, True),
        ("window", {"window": 4}, 4, True),
        ("window", {"window": 4}, 5, False),
        ("tournament", {"group": 4}, 4, True),
        ("tournament", {"group": 4}, 5, False),
        ("pairwise", {}, 2, False),
        ("single", {"shuffles": 1}, 5, True),
        ("single", {"shuffles": 3}, 5, False),
        ("single", {"shuffles": 3, "aggregate": "mean"}, 5, True),
        ("window", {"shuffles": 3, "aggregate": "mean", "window": 4}, 5, False),
        ("single", {"scorer": "generate"}, 5, False),
        ("single", {"scorer": "generate", "shuffles": 3, "aggregate": "mean"}, 5, False),
    ],
)
def test_only_scores_from_one_prompt_count_as_the_models(name, keys, length, from_model):
    def countdown(ranking):  # A model's scores may happen to look like ranks.
        return [float(len(ranking) - position) for position in range(len(ranking))]

    (ranked,) = method(name, **keys).rerank([labelled(range(length))], Recorded(countdown))
    assert ranked.from_model == from_model
