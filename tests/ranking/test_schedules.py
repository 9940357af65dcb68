import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lightning_rerank.ranking.driver import count_requests, rerank
from lightning_rerank.ranking.schedules import SinglePass, SlidingWindow, choose_schedule
from lightning_rerank.settings.schedule import ScheduleSettings
from tests import tiny

permutations = st.integers(0, 60).flatmap(lambda n: st.permutations(range(n)))
windows = st.integers(2, 25).flatmap(
    lambda window: st.builds(
        SlidingWindow, st.just(window), st.integers(1, window - 1), st.just(10)
    )
)
schedules = windows | st.just(SinglePass())


def labelled(values):
    return tiny.ranking([f"passage {value}" for value in values], list(values))


class Oracle:
    def __init__(self):
        self.batches = []

    def __call__(self, lists):
        self.batches.append([len(ranking) for ranking in lists])
        return [ranking.labels for ranking in lists]


@given(st.lists(permutations, max_size=3), schedules, st.integers(1, 70))
def test_an_oracle_settles_the_top_ten_of_any_list(rows, schedule, depth):
    lists, oracle = [labelled(values) for values in rows], Oracle()
    for values, ranked in zip(rows, rerank(lists, oracle, schedule, depth), strict=True):
        assert sorted(ranked.order) == list(range(len(values)))
        assert ranked.order[depth:] == list(range(depth, len(values)))
        best = sorted(values[:depth], reverse=True)[:10]
        assert [values[index] for index in ranked.order[: len(best)]] == best
        assert len(ranked.scores) == len(values)
        assert (np.diff(np.float32(ranked.scores)) < 0).all()
    sizes = [size for batch in oracle.batches for size in batch]
    assert len(sizes) <= count_requests(lists, schedule, depth)
    assert all(size <= schedule.width(depth) for size in sizes)


def test_the_papers_window_takes_nine_prompts_for_the_top_100_batched_across_queries():
    oracle = Oracle()
    rerank([labelled(range(100))] * 3, oracle, SlidingWindow(20, 10, 10))
    assert oracle.batches == [[20, 20, 20]] * 9


def test_many_queries_come_back_in_their_order():
    lists = [labelled(range(n % 7)) for n in range(150)]
    assert [len(each.order) for each in rerank(lists, Oracle(), SinglePass())] == list(
        map(len, lists)
    )


@given(st.permutations(range(8)))
def test_equal_scores_are_not_ordered_by_input_position(order):
    def texts(ranking):
        (ranked,) = rerank([ranking], lambda _: [[3.0] * 8], SinglePass())
        assert len(set(np.float32(ranked.scores))) == 8
        return [ranking.candidates[index].text for index in ranked.order]

    ranking = labelled(range(8))
    assert texts(ranking.take(order)) == texts(ranking)


def test_auto_is_never_wider_than_training_and_one_pass_for_the_set_scorer():
    first, order_free = tiny.settings().scorer, tiny.settings("scorer=set").scorer
    assert choose_schedule(ScheduleSettings(), first, None) == SlidingWindow(20, 10, 10)
    assert choose_schedule(ScheduleSettings(), first, 26) == SlidingWindow(20, 10, 10)
    assert choose_schedule(ScheduleSettings(), first, 6) == SlidingWindow(6, 3, 10)
    assert choose_schedule(ScheduleSettings("window"), first, 6) == SlidingWindow(20, 10, 10)
    assert isinstance(choose_schedule(ScheduleSettings(), order_free, 6), SinglePass)
