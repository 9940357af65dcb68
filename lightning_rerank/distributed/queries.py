"""Sharing queries among ranks, each query once.

Rounding depends on which lists share a pass. So queries travel in groups that the number of ranks
does not affect, and any number of ranks gives the same bits.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeVar

from rich import get_console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.distributed.sharding import in_lockstep
from lightning_rerank.distributed.world import World
from lightning_rerank.ranking.driver import ScoreLists, as_run
from lightning_rerank.ranking.method import Method
from lightning_rerank.scorers import Scorer
from lightning_rerank.scorers.scorer import Observe, score_lists

_CHARACTERS_PER_TOKEN = 4
_MARKUP_TOKENS = 4

T = TypeVar("T")

_BUSY_TOKENS = 4096  # A pass of this many keeps any device busy.


def estimate_tokens(ranking: RankingList, max_passage_tokens: int) -> int:
    """From lengths alone, so that no rank tokenizes another's lists."""
    return len(ranking.query) // _CHARACTERS_PER_TOKEN + sum(
        min(len(candidate.passage) // _CHARACTERS_PER_TOKEN, max_passage_tokens) + _MARKUP_TOKENS
        for candidate in ranking.candidates
    )


def deal(costs: Sequence[int], ranks: int) -> list[list[int]]:
    """Each rank's indices, ascending. Give the longest remaining item to the least loaded rank."""
    shares: list[list[int]] = [[] for _ in range(ranks)]
    loads = [0] * ranks
    for index in sorted(range(len(costs)), key=lambda index: -costs[index]):
        rank = loads.index(min(loads))
        shares[rank].append(index)
        loads[rank] += costs[index]
    return [sorted(share) for share in shares]


class Group(NamedTuple):
    lists: list[RankingList]
    tokens: int


def group_queries(
    lists: Sequence[RankingList], scorer: Scorer, width: int, world: World, depth: int | None = None
) -> list[Group]:
    """Consecutive queries, in the smallest groups that fill the passes, so ranks share evenly.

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


def rerank_together(
    lists: Sequence[RankingList],
    scorer: Scorer,
    method: Method,
    depth: int,
    world: World,
    description: str | None,
) -> Run:
    total = method.count_prompts(lists, depth)
    with scoring_with_progress(scorer, description, total, world) as score:
        groups = group_queries(lists, scorer, method.width(depth), world, depth)
        work = partial(method.rerank, score=score, depth=depth)
        return as_run(lists, map_groups(work, groups, scorer, world))


@contextmanager
def scoring_with_progress(
    scorer: Scorer,
    description: str | None,
    prompts: int,
    world: World,
    observe: Observe | None = None,
) -> Iterator[ScoreLists]:
    """On a terminal it shows a bar, in which the first rank's progress stands for that of all."""
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    is_seen = description and world.is_first and get_console().is_terminal
    with Progress(*columns, transient=True, disable=not is_seen) as progress:
        task = progress.add_task(escape(description or ""), total=prompts)

        def advance(done: int) -> None:
            progress.advance(task, done * world.size)

        yield partial(score_lists, scorer, advance=advance, observe=observe)
