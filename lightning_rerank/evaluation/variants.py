"""What the report shows of a scorer's variants, gathered while the model is loaded."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from lightning_rerank.data.lists import RankingList
from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.jobs import Job, Worker
from lightning_rerank.evaluation.outcome import AttentionDetails
from lightning_rerank.evaluation.report.examples import largest_changes
from lightning_rerank.ranking.driver import ScoreLists, as_run
from lightning_rerank.ranking.highlights import Highlights, TokenScore
from lightning_rerank.ranking.method import Method
from lightning_rerank.ranking.ranked import Ranked, canonical_order
from lightning_rerank.scorers.scorer import Scorer, score_lists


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
    """Rank with its `worker`, whose passes it learns from, and then `finish`."""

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
