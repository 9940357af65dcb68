"""What the report shows of the attention scorer, gathered while the model is loaded."""

from dataclasses import replace
from functools import partial

from lightning_rerank.data.lists import RankingList
from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.calibration import CALIBRATIONS, Calibrations
from lightning_rerank.evaluation.jobs import Job, Worker
from lightning_rerank.evaluation.outcome import AttentionDetails
from lightning_rerank.evaluation.report.examples import largest_changes
from lightning_rerank.ranking.driver import as_run
from lightning_rerank.ranking.highlights import Highlights
from lightning_rerank.ranking.method import Method
from lightning_rerank.scorers.attention import AttentionScorer
from lightning_rerank.scorers.scorer import score_lists
from lightning_rerank.scorers.tokens import TokenScore


class AttentionStudy:
    """Rank with its `worker`, whose passes it learns from, and then `finish`."""

    def __init__(
        self, worker: Worker, method: Method, lists: list[RankingList], depth: int
    ) -> None:
        assert isinstance(worker.scorer, AttentionScorer)
        self._scorer = worker.scorer.with_every_pass()
        self._method, self._lists, self._depth = method, lists, depth
        self._calibrations = Calibrations(lists, min(method.width(depth), depth))
        self.worker = replace(
            worker,
            scorer=self._scorer,
            identity=[worker.identity, "every pass"],
            observe=self._calibrations.observe,
        )

    def finish(self, evaluation: Evaluation) -> AttentionDetails:
        calibrations, lists, settings = (
            self._calibrations,
            self._lists,
            self._scorer.layout.settings,
        )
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
            dict(zip(CALIBRATIONS, map(partial(as_run, lists), rankings), strict=True)),
            min(calibrations.width, max(map(len, lists))),
            settings.lambda_in_use if settings.calibrate else None,
            self.worker.world.on_first(partial(self._highlights, evaluation)),
        )

    def _highlights(self, evaluation: Evaluation) -> dict[str, dict[str, tuple[TokenScore, ...]]]:
        """Ranks the few examples again, as keeping every query's tokens would fill the memory."""
        qids = {each.qid for examples in largest_changes(evaluation).values() for each in examples}
        shown = [ranking for ranking in self._lists if ranking.qid in qids]
        highlights = Highlights(self._scorer.layout, self._method)
        score = partial(score_lists, self._scorer, observe=highlights.observe)
        self._method.rerank(shown, score, self._depth)
        return {r.qid: {c.docid: highlights.of(r.qid, c) for c in r.candidates} for r in shown}
