"""Reranking a set of queries on all the ranks."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rich import get_console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.distributed.queries import group_queries, map_groups
from lightning_rerank.distributed.world import World
from lightning_rerank.ranking.driver import ScoreLists, as_run
from lightning_rerank.ranking.method import Method
from lightning_rerank.scorers.scorer import Observe, Scorer, score_lists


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
        advance = partial(
            progress.advance, progress.add_task(escape(description or ""), total=prompts)
        )
        yield partial(
            score_lists, scorer, advance=lambda done: advance(done * world.size), observe=observe
        )
