"""Self-consistency: ranking several shuffles, and aggregating the rankings."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from statistics import fmean
from typing import Any, get_args

import numpy as np

from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.ranking.driver import Ranked, as_run, canonical_order
from lightning_rerank.settings.run import Aggregate

_MOST_EXACT = 20

Orders = Sequence[Sequence[int]] | np.ndarray

_RRF_OFFSET = 60


# The Kemeny order: the one that disagrees with the given orders on the fewest pairs.
# `margins[i, j]` is how many more of the orders put i before j than after it.


def kemeny(orders: Orders) -> list[int]:
    """Exact up to 20 candidates, and for any tier of up to 20. Else local search from Borda."""
    order = np.array(borda(orders), dtype=int)
    before = np.zeros((len(order), len(order)), dtype=np.int32)
    for ranks in ranks_in(orders)[:, order]:
        before += ranks[:, None] < ranks
    margins = before - before.T
    result = []
    for tier in _tiers(margins):
        result += order[tier[_arrange(margins[np.ix_(tier, tier)])]].tolist()
    return result


def _tiers(margins: np.ndarray) -> list[np.ndarray]:
    """Groups whose members each beat everyone in the later groups, which no optimum mixes."""
    net_wins = np.sign(margins).sum(axis=1)
    order = np.argsort(-net_wins, kind="stable")
    above = np.arange(1, len(order))
    # Wins and losses among the top k cancel, which leaves those against the rest.
    cuts = above[net_wins[order].cumsum()[:-1] == above * (len(order) - above)]
    return [np.sort(tier) for tier in np.split(order, cuts)]


def _arrange(margins: np.ndarray) -> np.ndarray:
    found = _local_search(margins)
    if len(margins) > _MOST_EXACT or _agreement(margins, found) == margins.clip(min=0).sum():
        return found
    # Of equally good orders, the one that grew from Borda's is kept.
    return max(found, _integer_program(margins), key=lambda order: _agreement(margins, order))


def _agreement(margins: np.ndarray, order: np.ndarray) -> int:
    return np.triu(margins[np.ix_(order, order)]).sum()


def _local_search(margins: np.ndarray) -> np.ndarray:
    """Moves one candidate at a time to its best place, until no move helps."""
    order = np.arange(len(margins))
    moved = True
    while moved:
        moved = False
        for candidate, row in enumerate(margins):
            # What it loses by standing before the k-th in the order, and not first of all.
            losses = np.concatenate([[0], row[order].cumsum()])
            place, best = np.argmax(order == candidate), losses.argmin()
            if losses[best] < losses[place]:
                order = np.insert(np.delete(order, place), best - (best > place), candidate)
                moved = True
    return order


def _integer_program(margins: np.ndarray) -> np.ndarray:
    """For each pair i < j, a variable that is 1 if i comes first."""
    from scipy.optimize import milp

    pairs = np.triu_indices(len(margins), 1)
    # Without integrality it takes an eighth of the time, and the optimum is nearly always whole.
    for integrality in (0, 1):
        first = milp(
            -margins[pairs],
            integrality=integrality,
            bounds=(0, 1),
            constraints=(_triangles(len(margins)), 0, 1),
            options={"mip_rel_gap": 0, "presolve": False},
        ).x
        if np.allclose(first, first.round()):
            break
    before = np.zeros(margins.shape)
    before[pairs] = 2 * first.round() - 1
    return np.argsort((before.T - before).sum(axis=1))


@cache
def _triangles(size: int) -> Any:
    """Rows of x_ij + x_jk − x_ik, which is 0 or 1 unless i, j and k form a cycle."""
    from scipy.sparse import csc_array

    column = {pair: number for number, pair in enumerate(combinations(range(size), 2))}
    triples = list(combinations(range(size), 3))
    rows = np.zeros((len(triples), len(column)))
    for row, (i, j, k) in zip(rows, triples, strict=True):
        row[[column[i, j], column[j, k], column[i, k]]] = 1, 1, -1
    return csc_array(rows)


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


_BY_RANKS = {"kemeny": kemeny, "borda": borda, "rrf": reciprocal_rank_fusion}


def draw_shuffles(length: int, count: int, seed: int) -> list[list[int]]:
    """A larger `count` adds to the same shuffles."""
    return [np.random.default_rng([seed, n]).permutation(length).tolist() for n in range(count)]


def aggregate(ranking: RankingList, singles: Sequence[Ranked], name: Aggregate) -> Ranked:
    """One result from several for the same list and depth."""
    if all(single == singles[0] for single in singles[1:]):
        return singles[0]
    depth = len(singles[0].model_scores)
    indices = canonical_order(ranking.top(depth))
    orders = np.argsort(indices)[[single.order[:depth] for single in singles]]
    if name == "mean":
        points = np.take_along_axis(np.array([s.scores for s in singles]), ranks_in(orders), axis=1)
        order = by_total(points)
        scores = points.mean(axis=0)[order].tolist()
    else:
        order, scores = _BY_RANKS[name](orders), []
    means = {index: fmean([single.model_scores[index] for single in singles]) for index in indices}
    fused = Ranked.from_top([indices[number] for number in order], scores, means, len(ranking))
    # A mean of ranks is no more a score than a rank is.
    return fused._replace(from_model=bool(scores) and all(each.from_model for each in singles))


Curve = dict[str, list[float]]
"""By aggregator, the quality from 1, 2, ... shuffles."""


def consistency_curve(
    lists: Sequence[RankingList],
    singles: Sequence[Sequence[Ranked]],
    quality: Callable[[Run], float],
) -> Curve:
    """`singles` holds each list's rankings, one for each shuffle."""

    def fused(name: Aggregate, count: int) -> Run:
        pairs = zip(lists, singles, strict=True)
        return as_run(lists, [aggregate(ranking, own[:count], name) for ranking, own in pairs])

    counts = range(1, max(map(len, singles)) + 1)
    return {name: [quality(fused(name, count)) for count in counts] for name in get_args(Aggregate)}
