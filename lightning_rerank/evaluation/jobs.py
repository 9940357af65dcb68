"""Running a model over many queries on all the ranks, saving the work as it goes."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lightning_rerank.data.lists import RankingList, fingerprint
from lightning_rerank.distributed.queries import group_queries, map_groups
from lightning_rerank.distributed.reranking import scoring_with_progress
from lightning_rerank.distributed.world import World
from lightning_rerank.evaluation.cost import Cost
from lightning_rerank.evaluation.saved_work import Piece, SavedWork
from lightning_rerank.heartbeat import Heartbeat
from lightning_rerank.ranking.driver import ScoreLists
from lightning_rerank.ranking.ranked import Ranked
from lightning_rerank.scorers.scorer import Observe, Scorer

_SECONDS_BETWEEN_SAVES = 10  # Ranks wait for one another to save, so they do it no more often.

log = logging.getLogger(__name__)


class Job(NamedTuple):
    name: str
    lists: list[RankingList]
    rank: Callable[[Sequence[RankingList], ScoreLists], list[list[Ranked]]]
    count_prompts: Callable[[Sequence[RankingList]], int]
    width: int
    identity: object
    """All that `rank` depends on, besides the lists and the model."""
    depth: int | None = None


@dataclass
class Worker:
    """A loaded model. `identity` is all that its scores depend on."""

    scorer: Scorer
    identity: object
    folder: Path
    world: World
    observe: Observe | None = None

    def complete(self, job: Job) -> Piece:
        world = self.world
        groups = group_queries(job.lists, self.scorer, job.width, world, job.depth)
        sizes = [len(group.lists) for group in groups]
        saved = SavedWork(self.folder, [self.identity, job.identity, fingerprint(job.lists), sizes])
        pieces = world.on_first(saved.read)
        if done := sum(sizes[: len(pieces)]):
            log.info(f"{job.name}: going on after {done:,} of {len(job.lists):,} queries.")

        prompts, at_once, heartbeat = job.count_prompts(job.lists[done:]), world.size, Heartbeat()
        with scoring_with_progress(self.scorer, job.name, prompts, world, self.observe) as score:
            work = partial(self._piece, job, score)
            while next_groups := groups[len(pieces) : len(pieces) + at_once]:
                new = map_groups(work, next_groups, self.scorer, world)
                world.on_first(partial(saved.add, len(pieces), new))
                pieces += new
                seconds = sum(piece.cost.seconds for piece in new) / world.size
                if world.size > 1 and seconds < _SECONDS_BETWEEN_SAVES:
                    at_once *= 2
                done += sum(len(group.lists) for group in next_groups)
                heartbeat(f"{job.name}: {done:,} of {len(job.lists):,} queries.")
        rankings = [each for piece in pieces for each in piece.rankings]
        return Piece(rankings, Cost.total(piece.cost for piece in pieces))

    def _piece(self, job: Job, score: ScoreLists, lists: list[RankingList]) -> list[Piece]:
        prompts = 0

        def counted(shown: Sequence[RankingList]) -> list[list[float]]:
            nonlocal prompts
            prompts += len(shown)
            return score(shown)

        before, start = self.scorer.backbone.usage, time.perf_counter()
        rankings = job.rank(lists, counted)
        used, seconds = self.scorer.backbone.usage - before, time.perf_counter() - start
        cost = Cost(prompts, used.passes, used.tokens, seconds, used.replies, used.repairs)
        return [Piece(rankings, cost)]
