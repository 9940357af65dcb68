"""One order from several. Each order lists the numbers 0 to n − 1, and the lower wins a tie."""

from collections.abc import Sequence

import numpy as np

Orders = Sequence[Sequence[int]] | np.ndarray

_RRF_OFFSET = 60


def borda(orders: Orders) -> list[int]:
    """By the sum of the ranks."""
    return by_total(-ranks_in(orders))


def reciprocal_rank_fusion(orders: Orders) -> list[int]:
    """By the sum of 1 / (60 + rank), with ranks from 1."""
    return by_total(1 / (_RRF_OFFSET + 1 + ranks_in(orders)))


def by_total(points: np.ndarray) -> list[int]:
    """By the sums of [orders, candidates], taken sorted so that rounding cannot break a tie."""
    return np.argsort(-np.sort(points, axis=0).sum(axis=0), kind="stable").tolist()


def ranks_in(orders: Orders) -> np.ndarray:
    """[orders, candidates], from 0."""
    return np.argsort(orders, axis=1)
