"""Permutation self-consistency (Tang et al., 2024): rank several shuffles, and aggregate them."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from lightning_rerank.data.lists import RankingList
from lightning_rerank.ranking.aggregation import borda, by_total, ranks_in, reciprocal_rank_fusion
from lightning_rerank.ranking.kemeny import kemeny
from lightning_rerank.ranking.ranked import Ranked, canonical_order
from lightning_rerank.settings.schedule import Aggregate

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
