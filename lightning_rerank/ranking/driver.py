"""Runs a schedule for many queries at once, so that their requests share forward passes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.ranking.schedules import Schedule

ScoreLists = Callable[[Sequence[RankingList]], list[list[float]]]

_QUERIES_AT_ONCE = 64  # Enough to fill the passes, and few enough that their tokens stay cached.


class Ranked(NamedTuple):
    """One list's candidates, best first."""

    order: list[int]
    scores: list[float]
    """Strictly falling: the model's if it saw the list in one prompt, else made from the rank."""
    model_scores: dict[int, float]
    """By input index, from the last prompt that the candidate stood in."""


def rerank(
    lists: Sequence[RankingList], score: ScoreLists, schedule: Schedule, depth: int | None = None
) -> list[Ranked]:
    """Candidates past `depth` follow the others, in their input order."""
    results = []
    for start in range(0, len(lists), _QUERIES_AT_ONCE):
        group = [_Query(each, schedule, depth) for each in lists[start : start + _QUERIES_AT_ONCE]]
        while active := [query for query in group if query.request]:
            scores = score([query.ranking.take(query.request) for query in active])
            for query, values in zip(active, scores, strict=True):
                query.answer(values)
        results += [query.result() for query in group]
    return results


def count_requests(lists: Sequence[RankingList], schedule: Schedule, depth: int) -> int:
    """How many sub-lists `rerank` will score, for progress bars."""
    return sum(1 for ranking in lists for _ in _dry_run(schedule, min(len(ranking), depth)))


def as_run(lists: Sequence[RankingList], results: Sequence[Ranked]) -> Run:
    return {
        ranking.qid: {
            ranking.candidates[index].docid: score
            for index, score in zip(ranked.order, ranked.scores, strict=True)
        }
        for ranking, ranked in zip(lists, results, strict=True)
    }


class _Query:
    """One list on its way through a schedule. `request` is empty once it is through."""

    def __init__(self, ranking: RankingList, schedule: Schedule, depth: int | None) -> None:
        self.ranking = ranking
        self.request: list[int] = []
        self._rounds = schedule(min(len(ranking), depth or len(ranking)))
        self._order: list[int] = []
        self._scores: dict[int, float] = {}
        self._prompts = 0
        self._resume(None)

    def answer(self, scores: list[float]) -> None:
        self._scores.update(zip(self.request, scores, strict=True))
        self._prompts += 1
        candidates = self.ranking.candidates
        self._resume(sorted(self.request, key=lambda i: (-self._scores[i], candidates[i].tiebreak)))

    def result(self) -> Ranked:
        length = len(self.ranking)
        order = [*self._order, *range(len(self._order), length)]
        if self._prompts != 1:  # Scores from different prompts cannot be compared.
            return Ranked(order, [float(length - rank) for rank in range(length)], self._scores)
        scores = [self._scores[index] for index in self._order]
        scores += [scores[-1] - 1 - rank for rank in range(length - len(scores))]
        return Ranked(order, _strictly_falling(scores), self._scores)

    def _resume(self, best_first: list[int] | None) -> None:
        try:
            self.request = self._rounds.send(best_first)  # type: ignore[arg-type]
        except StopIteration as finished:
            self.request, self._order = [], finished.value


def _dry_run(schedule: Schedule, length: int) -> Iterator[list[int]]:
    rounds = schedule(length)
    with suppress(StopIteration):
        request = next(rounds)
        while True:
            yield request
            request = rounds.send(request)


def _strictly_falling(scores: list[float]) -> list[float]:
    """TREC tools read scores as fp32, and order ties by docid."""
    values = np.array(scores, dtype=np.float32)
    for rank in range(1, len(values)):
        values[rank] = min(values[rank], np.nextafter(values[rank - 1], np.float32("-inf")))
    return values.tolist()
