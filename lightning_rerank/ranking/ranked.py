"""The result for one list."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from lightning_rerank.data.lists import RankingList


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
            return cls(order, _countdown(length), model_scores)
        below = [scores[-1] - 1 - rank for rank in range(length - len(top))]
        return cls(order, _strictly_falling([*scores, *below]), model_scores, from_model=True)


def canonical_order(ranking: RankingList) -> list[int]:
    """The input indices, in an order of the candidates that is the same however they came."""
    return sorted(range(len(ranking)), key=lambda index: ranking.candidates[index].tiebreak)


def _countdown(length: int) -> list[float]:
    return [float(length - rank) for rank in range(length)]


def _strictly_falling(scores: list[float]) -> list[float]:
    """TREC tools read scores as fp32, and order ties by docid."""
    values = np.array(scores, dtype=np.float32)
    if (values[1:] >= values[:-1]).any():
        for rank in range(1, len(values)):
            values[rank] = min(values[rank], np.nextafter(values[rank - 1], np.float32("-inf")))
    return values.tolist()
