"""The seam between a way of ranking and the model. A schedule sees numbers, never text.

Candidates are numbered from 0 in an order that owes nothing to the input, so the lower number can
win any tie.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from lightning_rerank.ranking.rounds import Result, Rounds

SubList = tuple[int, ...]
Scored = dict[int, float]
Scoring = Rounds[SubList, Scored, Result]
"""Yields the sub-lists to score next, and is sent each one's scores by candidate."""


class Schedule(Protocol):
    def __call__(self, shown: Sequence[int]) -> Scoring[list[int]]:
        """Returns all the candidates, best first. Each must have stood in a prompt by then."""

    def width(self, length: int) -> int:
        """The most candidates that it puts in one prompt."""

    def prompts(self, length: int) -> int:
        """The most prompts that it needs."""


def best_first(scores: Scored) -> list[int]:
    return sorted(sorted(scores), key=scores.__getitem__, reverse=True)


def rank_each(groups: Iterable[Sequence[int]]) -> Scoring[list[list[int]]]:
    """Each group best first, in one round. A group of one needs no prompt."""
    asked = list(map(tuple, groups))
    scores = iter((yield [group for group in asked if len(group) > 1]))
    return [best_first(next(scores)) if len(group) > 1 else list(group) for group in asked]
