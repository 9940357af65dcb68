"""Running a model over many queries on all the ranks, saving the work as it goes."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lightning_rerank.data.lists import RankingList, fingerprint
from lightning_rerank.distributed.queries import group_queries, map_groups, scoring_with_progress
from lightning_rerank.distributed.world import World
from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.outcome import AttentionDetails, Cost
from lightning_rerank.evaluation.report.page import largest_changes
from lightning_rerank.evaluation.saved_work import Piece, SavedWork
from lightning_rerank.heartbeat import Heartbeat
from lightning_rerank.ranking.driver import Ranked, ScoreLists, as_run, canonical_order
from lightning_rerank.ranking.method import Method
from lightning_rerank.ranking.reranker import Highlights, TokenScore
from lightning_rerank.scorers import Scorer
from lightning_rerank.scorers.scorer import Observe, score_lists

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


class _Variants:
    """Reranks each list's top `width`, in one prompt.

    Each variant would lead a schedule to other prompts, and multiply the cost. This takes one
    for each list, or none if the evaluation has shown it already.
    """

    def __init__(self, lists: Sequence[RankingList], width: int, scorer: Scorer) -> None:
        self.ways = scorer.variants()
        self.width = width
        self._wanted = {ranking.top(width) for ranking in lists}
        self._scores: dict[RankingList, list[list[float]]] = {}

    def observe(self, ranking: RankingList, reading: Any) -> None:
        if ranking in self._wanted:
            self._scores[ranking] = [score(reading).tolist() for score in self.ways.values()]

    def unseen(self, lists: Sequence[RankingList]) -> list[RankingList]:
        return [top for each in lists if (top := each.top(self.width)) and top not in self._scores]

    def rank(self, lists: Sequence[RankingList], score: ScoreLists) -> list[list[Ranked]]:
        """For each list, a ranking under each variant. `score` must be observed."""
        score(self.unseen(lists))
        return [list(self._rankings(each)) for each in lists]

    def _rankings(self, ranking: RankingList) -> Iterator[Ranked]:
        top = ranking.top(self.width)
        indices = canonical_order(top)
        for scores in self._scores[top] if top else [[]] * len(self.ways):
            order = sorted(indices, key=scores.__getitem__, reverse=True)
            yield Ranked.from_top(order, [], {}, len(ranking))


class VariantStudy:
    """Scores a scorer's variants too. Rerank with its `worker` first, and then call `finish`."""

    def __init__(
        self, worker: Worker, method: Method, lists: list[RankingList], depth: int
    ) -> None:
        self._scorer = worker.scorer.with_variants()
        self._method, self._lists, self._depth = method, lists, depth
        self._calibrations = _Variants(lists, min(method.width(depth), depth), self._scorer)
        self.worker = replace(
            worker,
            scorer=self._scorer,
            identity=[worker.identity, "every pass"],
            observe=self._calibrations.observe,
        )

    def finish(self, evaluation: Evaluation) -> AttentionDetails:
        calibrations, lists = self._calibrations, self._lists
        job = Job(
            f"Varying λ on {evaluation.name}",
            lists,
            calibrations.rank,
            lambda some: len(calibrations.unseen(some)),
            calibrations.width,
            identity=["calibrations", calibrations.width],
        )
        rankings = zip(*self.worker.complete(job).rankings, strict=True)
        return AttentionDetails(
            dict(zip(calibrations.ways, map(partial(as_run, lists), rankings), strict=True)),
            min(calibrations.width, max(map(len, lists))),
            self._scorer.variant_in_use,
            self.worker.world.on_first(partial(self._highlights, evaluation)),
        )

    def _highlights(self, evaluation: Evaluation) -> dict[str, dict[str, tuple[TokenScore, ...]]]:
        """Ranks the few examples again, as keeping every query's tokens would fill the memory."""
        qids = {each.qid for examples in largest_changes(evaluation).values() for each in examples}
        shown = [ranking for ranking in self._lists if ranking.qid in qids]
        highlights = Highlights(self._scorer, self._method)
        score = partial(score_lists, self._scorer, observe=highlights.observe)
        self._method.rerank(shown, score, self._depth)
        return {r.qid: {c.docid: highlights.of(r.qid, c) for c in r.candidates} for r in shown}
