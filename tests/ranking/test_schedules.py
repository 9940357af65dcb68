import math
import random
from itertools import permutations as all_orders

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_rerank.ranking.schedules import SinglePass, SlidingWindow, choose_schedule
from lightning_rerank.settings.run import ScheduleSettings
from tests import tiny
from tests.ranking.scorers import (
    SCHEDULES,
    Recorded,
    by_position,
    erratic,
    labelled,
    labels_of,
    method,
    permutations,
    schedule_keys,
    scorer_settings,
)

cases = given(permutations(45), schedule_keys(), st.integers(1, 50))


@pytest.mark.parametrize("name", SCHEDULES)
@cases
def test_an_oracle_settles_the_promised_top(name, values, keys, depth):
    ranking = labelled(values)
    (ranked,) = method(name, **keys).rerank([ranking], Recorded(), depth)
    best = sorted(values[:depth], reverse=True)[: None if name == "single" else keys["settle"]]
    assert labels_of(ranking, ranked)[: len(best)] == best


@pytest.mark.parametrize("name", SCHEDULES)
@cases
def test_any_scores_give_a_permutation_within_the_stated_cost(name, values, keys, depth):
    ranking, score, chosen = labelled(values), Recorded(erratic), method(name, **keys)
    (ranked,) = chosen.rerank([ranking], score, depth)
    assert sorted(ranked.order) == list(range(len(values)))
    assert ranked.order[depth:] == list(range(depth, len(values)))
    assert sorted(ranked.model_scores) == list(range(len(values)))[:depth]
    assert len(ranked.scores) == len(values)
    assert (np.diff(np.float32(ranked.scores)) < 0).all()
    assert len(set(score.prompts)) == len(score.prompts) <= chosen.count_prompts([ranking], depth)
    assert all(0 < len(prompt) <= chosen.width(depth) for prompt in score.prompts)


@pytest.mark.parametrize("name", SCHEDULES)
@given(values=st.permutations(range(12)))
def test_equal_scores_are_not_ordered_by_input_position(name, values):
    def top(ranking):
        equal = Recorded(lambda prompt: [3.0] * len(prompt))
        (ranked,) = method(name, window=4).rerank([ranking], equal)
        return labels_of(ranking, ranked)[:10]

    assert top(labelled(values)) == top(labelled(range(12)))


def test_the_papers_window_takes_nine_prompts_for_the_top_100_batched_across_queries():
    score, lists = Recorded(), [labelled(range(100))] * 3
    method().rerank(lists, score)
    assert [list(map(len, call)) for call in score.calls] == [[20, 20, 20]] * 9
    assert method().count_prompts(lists) == 27


def test_sweeps_share_passes_and_rank_as_if_one_followed_the_other():
    ranking, score = labelled(range(30)), Recorded(erratic)
    (ranked,) = method("window", window=6, step=3, settle=6).rerank([ranking], score)
    order = list(range(30))
    for start in [*range(24, -1, -3), *range(24, 2, -3)]:
        window = ranking.take(order[start : start + 6])
        scored = zip(erratic(window), window.candidates, strict=True)
        best = sorted(scored, key=lambda each: (-each[0], each[1].tiebreak))
        order[start : start + 6] = [candidate.label for _, candidate in best]
    assert ranked.order == order
    assert (len(score.prompts), len(score.calls)) == (17, 10)


def test_a_tournament_plays_its_groups_together_and_then_replays_only_the_final():
    score = Recorded()
    method("tournament").rerank([labelled(random.Random(0).sample(range(100), 100))], score)
    assert [list(map(len, call)) for call in score.calls] == [[20] * 5] + [[5]] * 10


def test_pairs_are_asked_in_both_orders_which_cancels_a_constant_bias():
    def biased(prompt):
        return np.add(prompt.labels, 100 * np.array(by_position(prompt))).tolist()

    ranking, score = labelled(range(15)), Recorded(biased)
    (ranked,) = method("pairwise").rerank([ranking], score)
    assert labels_of(ranking, ranked)[:10] == list(range(14, 4, -1))
    assert all(prompt.take([1, 0]) in call for call in score.calls for prompt in call)


@given(st.floats(-8, 8), st.floats(-8, 8))
def test_a_pair_goes_to_the_higher_mean_probability(forward, backward):
    probability = np.mean([1 / (1 + math.exp(-margin)) for margin in (forward, backward)])
    score = Recorded(lambda prompt: [0.0, backward] if prompt.labels[0] else [forward, 0.0])
    (ranked,) = method("pairwise").rerank([labelled([0, 1])], score)
    assert probability == pytest.approx(0.5) or ranked.order[0] == (probability < 0.5)


def test_sorts_that_disagree_are_fused_by_borda_count():
    def ranks(*sorts):
        (ranked,) = method("pairwise", sorts=sorts).rerank([labelled(range(20))], Recorded(erratic))
        return np.argsort(ranked.order)

    heap, bubble = ranks("heap"), ranks("bubble")
    assert (heap != bubble).any()
    assert (np.diff((heap + bubble)[np.argsort(ranks("heap", "bubble"))]) >= 0).all()


def test_the_set_scorer_is_not_asked_again_in_another_order():
    score = Recorded()
    method("pairwise", scorer="set").rerank([labelled(range(9))], score)
    assert len({frozenset(prompt.candidates) for prompt in score.prompts}) == len(score.prompts)


@pytest.mark.parametrize("name", SCHEDULES)
def test_many_queries_come_back_in_their_order(name):
    lists = [labelled(values) for size in range(6) for values in all_orders(range(size))]
    for ranking, ranked in zip(lists, method(name).rerank(lists, Recorded()), strict=True):
        assert labels_of(ranking, ranked) == sorted(ranking.labels, reverse=True)


def test_a_huge_round_reaches_the_scorer_in_pieces():
    score = Recorded()
    (ranked,) = method("tournament", group=2, settle=1).rerank([labelled(range(2100))], score)
    assert ranked.order[0] == 2099
    assert list(map(len, score.calls[:2])) == [1024, 26]


def test_auto_is_never_wider_than_training_and_one_pass_for_the_set_scorer():
    first, order_free = scorer_settings("first"), scorer_settings("set")
    assert choose_schedule(ScheduleSettings(), first, None) == SlidingWindow(20, 10, 10)
    assert choose_schedule(ScheduleSettings(), first, 26) == SlidingWindow(20, 10, 10)
    assert choose_schedule(ScheduleSettings(), first, 6) == SlidingWindow(6, 3, 10)
    assert choose_schedule(ScheduleSettings(), first, 1) == SlidingWindow(2, 1, 10)
    assert isinstance(choose_schedule(ScheduleSettings(), order_free, 6), SinglePass)


def test_only_the_user_makes_a_prompt_wider_than_training():
    assert method("tournament", trained=6).width(100) == 6
    assert method("tournament", trained=6, group=9).width(100) == 9
    assert method("window", trained=6).width(100) == 20


@pytest.mark.parametrize("name", ["auto", *SCHEDULES])
def test_each_schedule_file_has_the_shared_keys_and_the_defaults_of_the_settings(name):
    chosen = tiny.settings(f"schedule={name}", "schedule.shuffles=3", "schedule.max_passages=2")
    assert chosen.schedule == ScheduleSettings(name, shuffles=3, max_passages=2)
