"""Sharing queries among ranks, each query once.

Rounding depends on which lists share a pass. So queries travel in groups that the number of ranks
does not affect, and any number of ranks gives the same bits.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from lightning_rerank.data.lists import RankingList
from lightning_rerank.distributed.balance import deal, estimate_tokens
from lightning_rerank.distributed.sharding import in_lockstep
from lightning_rerank.distributed.world import World
from lightning_rerank.scorers.scorer import Scorer

T = TypeVar("T")

_BUSY_TOKENS = 4096  # A pass of this many keeps any device busy.


class Group(NamedTuple):
    lists: list[RankingList]
    tokens: int


def group_queries(
    lists: Sequence[RankingList], scorer: Scorer, width: int, world: World, depth: int | None = None
) -> list[Group]:
    """Runs of queries, as short as will fill the passes, so that there are many to share.

    A schedule may ask for only `width` candidates of each query at a time, and none past `depth`.
    """
    per_pass = min(world.each(lambda: scorer.backbone.tokens_per_pass))  # Cards may differ.
    least_at_once = min(per_pass, _BUSY_TOKENS)
    least_in_all = per_pass + 3 * least_at_once
    limit = scorer.builder.max_passage_tokens
    groups, members, at_once, in_all = [], [], 0, 0
    for number, ranking in enumerate(lists, 1):
        members.append(ranking)
        at_once += estimate_tokens(ranking.top(width), limit)
        in_all += estimate_tokens(ranking.top(depth or len(ranking)), limit)
        if (at_once >= least_at_once and in_all >= least_in_all) or number == len(lists):
            groups.append(Group(members, in_all))
            members, at_once, in_all = [], 0, 0
    return groups


def map_groups(
    work: Callable[[list[RankingList]], list[T]],
    groups: Sequence[Group],
    scorer: Scorer,
    world: World,
) -> list[T]:
    """`work` gives a result for each list of a group. Every rank gets all of them, in order."""

    def own_results() -> dict[int, list[T]]:
        own = deal([group.tokens for group in groups], world.size)[world.rank]
        with in_lockstep(scorer.backbone, world):
            return {index: work(groups[index].lists) for index in own}

    results = {index: each for part in world.each(own_results) for index, each in part.items()}
    return [result for index in range(len(groups)) for result in results[index]]
