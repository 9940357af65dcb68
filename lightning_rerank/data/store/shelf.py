"""One source's lists, with an index that spares training from walking through them."""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from lightning_rerank.data.labelling import Labelled, has_signal, only_judged
from lightning_rerank.data.lists import RankingList, query_key

INDEX = np.dtype(
    [
        ("query_key", "<u8"),
        ("length", "<i4"),
        ("query_size", "<i4"),
        ("text_size", "<i4"),
        ("has_signal", "?"),
        ("has_teacher", "?"),
        ("has_qrels", "?"),
    ]
)
"""What is known of each list as training sees it. Sizes are in characters."""


class Shelf(Protocol):
    index: np.ndarray
    drop_unjudged: bool

    def __getitem__(self, row: int) -> Labelled:
        """The list as it was read, with any unjudged candidates."""

    def queries(self) -> Iterator[str]: ...

    def targets(self) -> Iterator[np.ndarray]:
        """`targets_row` of each list, end to end, in pieces of any size."""


class MemoryShelf:
    def __init__(self, lists: Iterable[Labelled], drop_unjudged: bool = False) -> None:
        self._lists = list(lists)
        self.drop_unjudged = drop_unjudged
        self.index = np.array([index_row(each, drop_unjudged) for each in self._lists], INDEX)

    def __getitem__(self, row: int) -> Labelled:
        return self._lists[row]

    def queries(self) -> Iterator[str]:
        return (each.ranking.query for each in self._lists)

    def targets(self) -> Iterator[np.ndarray]:
        return (targets_row(each, self.drop_unjudged) for each in self._lists)


def as_trained(labelled: Labelled, drop_unjudged: bool) -> RankingList:
    return only_judged(labelled.ranking) if drop_unjudged else labelled.ranking


def index_row(labelled: Labelled, drop_unjudged: bool) -> tuple[int, ...]:
    ranking = as_trained(labelled, drop_unjudged)
    return (
        query_key(ranking.query),
        len(ranking),
        len(ranking.query) + len(ranking.instruction),
        min(sum([len(each.text) + len(each.title) for each in ranking.candidates]), 2**31 - 1),
        has_signal(ranking),
        None not in [each.teacher_score for each in ranking.candidates],
        labelled.judgements is not None,
    )


def targets_row(labelled: Labelled, drop_unjudged: bool) -> np.ndarray:
    """[candidates, 2]: the label and the teacher's score."""
    ranking = as_trained(labelled, drop_unjudged)
    teacher_scores = [each.teacher_score or 0.0 for each in ranking.candidates]
    return np.array([ranking.labels, teacher_scores], np.float32).T
