"""Runs schedules for many queries at once, so that their requests share forward passes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.errors import InputError
from lightning_rerank.ranking.protocol import (
    Result,
    Rounds,
    Schedule,
    Scored,
    Scoring,
    SubList,
    best_first,
    relay,
    together,
)

ScoreLists = Callable[[Sequence[RankingList]], list[list[float]]]
Task = Rounds[RankingList, list[float], Result]

_QUERIES_AT_ONCE = 64  # Enough to fill the passes, and few enough that their tokens stay cached.
_LISTS_AT_ONCE = 1024  # A scorer holds the tokens of all that it is given.


class Ranked(NamedTuple):
    """One list's candidates, best first."""

    order: list[int]
    scores: list[float]
    """Strictly falling, as a TREC run needs them."""
    model_scores: dict[int, float]
    """By input index, for each candidate within the depth, from the last prompt it stood in."""
    from_model: bool = False
    """Whether the `scores` within the depth are the model's. If not, they only give the order."""

    @classmethod
    def from_top(
        cls, top: list[int], scores: Sequence[float], model_scores: dict[int, float], length: int
    ) -> Self:
        """Candidates past the `top` follow it in input order. With no `scores`, ranks give them."""
        order = [*top, *range(len(top), length)]
        if not scores:
            return cls(order, [float(length - rank) for rank in range(length)], model_scores)
        below = [scores[-1] - 1 - rank for rank in range(length - len(top))]
        return cls(order, _strictly_falling([*scores, *below]), model_scores, from_model=True)


def canonical_order(ranking: RankingList) -> list[int]:
    """The input indices, in an order of the candidates that is the same however they came."""
    return sorted(range(len(ranking)), key=lambda index: ranking.candidates[index].tiebreak)


def _strictly_falling(scores: list[float]) -> list[float]:
    """TREC tools read scores as fp32, and order ties by docid."""
    values = np.array(scores, dtype=np.float32)
    if (values[1:] >= values[:-1]).any():
        for rank in range(1, len(values)):
            values[rank] = min(values[rank], np.nextafter(values[rank - 1], np.float32("-inf")))
    return values.tolist()


def drive(tasks: Iterable[Task[Result]], score: ScoreLists) -> list[Result]:
    """Completes a task for each query."""
    tasks, results = iter(tasks), []
    while group := list(islice(tasks, _QUERIES_AT_ONCE)):
        results += _complete(together(group), score)
    return results


def _complete(task: Task[Result], score: ScoreLists) -> Result:
    scores: Any = None
    while True:
        try:
            lists = task.send(scores)
        except StopIteration as finished:
            return finished.value
        starts = range(0, len(lists), _LISTS_AT_ONCE)
        scores = [row for start in starts for row in score(lists[start : start + _LISTS_AT_ONCE])]


def as_run(lists: Sequence[RankingList], results: Sequence[Ranked]) -> Run:
    return {
        ranking.qid: {
            ranking.candidates[index].docid: score
            for index, score in zip(ranked.order, ranked.scores, strict=True)
        }
        for ranking, ranked in zip(lists, results, strict=True)
    }


class Query:
    """One list on its way through a schedule. None of its sub-lists is scored twice."""

    def __init__(self, ranking: RankingList, *, order_matters: bool) -> None:
        """Unless `order_matters` to the scorer, a sub-list in another order is the same one."""
        self._ranking = ranking
        self._indices = canonical_order(ranking)
        self._order_matters = order_matters
        self._known: dict[SubList, Scored] = {}

    def rank(self, schedule: Schedule, shuffles: Sequence[list[int]]) -> Task[list[Ranked]]:
        """A ranking for each permutation of the canonical order, or else one of the input order."""
        orders = shuffles or [sorted(range(len(self._indices)), key=self._indices.__getitem__)]
        return relay(together(self._rank(schedule, shown) for shown in orders), self._score)

    def _rank(self, schedule: Schedule, shown: list[int]) -> Scoring[Ranked]:
        answers: list[Scored] = []

        def record(sublists: list[SubList]) -> Scoring[list[Scored]]:
            scores = yield sublists
            answers.extend(scores)
            return scores

        order = yield from relay(schedule(shown), record)
        if sorted(order) != sorted(shown):
            raise InputError("The schedule must return each of the candidates once")
        top = [self._indices[number] for number in order]
        latest = {self._indices[n]: score for answer in answers for n, score in answer.items()}
        # Scores from different prompts cannot be compared.
        is_one_prompt = len(answers) == 1 and order == best_first(answers[0])
        scores = [latest[index] for index in top] if is_one_prompt else []
        return Ranked.from_top(top, scores, latest, len(self._ranking))

    def _score(self, sublists: list[SubList]) -> Task[list[Scored]]:
        keys = sublists if self._order_matters else [tuple(sorted(each)) for each in sublists]
        new = {
            key: each for key, each in zip(keys, sublists, strict=True) if key not in self._known
        }
        if new:
            shown = ([self._indices[number] for number in each] for each in new.values())
            scores = yield list(map(self._ranking.take, shown))
            for (key, sublist), values in zip(new.items(), scores, strict=True):
                self._known[key] = dict(zip(sublist, values, strict=True))
        return [self._known[key] for key in keys]
