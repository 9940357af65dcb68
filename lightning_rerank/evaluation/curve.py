"""Self-consistency's quality by the number of shuffles, from one set of rankings."""

from collections.abc import Callable, Sequence
from typing import get_args

from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.ranking.consistency import aggregate
from lightning_rerank.ranking.driver import Ranked, as_run
from lightning_rerank.settings.run import Aggregate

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
