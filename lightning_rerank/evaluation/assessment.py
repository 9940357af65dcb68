"""All that is known of one test set: its scores, its compared methods and its audit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from lightning_rerank.data.lists import Run
from lightning_rerank.evaluation.audit.findings import Findings, analyse
from lightning_rerank.evaluation.caveats import is_void
from lightning_rerank.evaluation.files import RERANKED
from lightning_rerank.evaluation.metrics import PerQuery, means, measure_per_query
from lightning_rerank.evaluation.outcome import Cost, Outcome
from lightning_rerank.evaluation.scoring import Means, Scores, score_run
from lightning_rerank.evaluation.significance import PairedTest, corrected, paired_test
from lightning_rerank.evaluation.testset import TestSet
from lightning_rerank.ranking.consistency import Curve, consistency_curve
from lightning_rerank.settings.evaluation import EvaluationSettings


class MethodScores(msgspec.Struct, omit_defaults=True):
    means: Means
    cost: Cost
    significance: PairedTest | None = None
    """Against `reranked` on the first measure, with Holm's correction over the others."""
    curve: Curve | None = None


@dataclass
class Evaluation:
    name: str
    settings: EvaluationSettings
    test: TestSet
    run: Run
    outcome: Outcome

    @cached_property
    def scores(self) -> Scores:
        return score_run(self.run, self.test, self.settings)

    @cached_property
    def values(self) -> dict[str, PerQuery]:
        """By system, the compared methods among them."""
        others = {key: each for key, each in self.outcome.rerankings.items() if key != RERANKED}
        return self.scores.values | {key: self._measure(each.run) for key, each in others.items()}

    @cached_property
    def methods(self) -> dict[str, MethodScores]:
        name, rerankings, values = self.scores.measure, self.outcome.rerankings, self.values
        tests = corrected(
            {
                label: paired_test(values[label][name], values[RERANKED][name])
                for label in rerankings
                if label != RERANKED and not is_void(self.scores.caveats, name)
            }
        )
        return {
            label: MethodScores(
                means(values[label]),
                each.cost,
                tests.get(label),
                consistency_curve(each.lists, each.singles, self._quality)
                if each.singles
                else None,
            )
            for label, each in rerankings.items()
        }

    @cached_property
    def audit(self) -> Findings | None:
        done = self.outcome.audit
        return analyse(done.plan, done.rankings, self.test.qrels) if done else None

    @cached_property
    def calibrations(self) -> Means:
        """For the attention scorer, the first measure under each calibration."""
        runs = self.outcome.attention.calibrations if self.outcome.attention else {}
        return {name: self._quality(run) for name, run in runs.items()}

    @property
    def verdicts(self) -> list[str]:
        return [self.scores.verdict, *([self.audit.verdict] if self.audit else [])]

    @property
    def warnings(self) -> list[str]:
        warnings = [*map(str, self.scores.caveats), *self.scores.warnings]
        if self.test.self_matches:
            warnings.append(
                f"{len(self.test.self_matches):,} queries are among their own results. Those "
                "results are left out, as BEIR does and trec_eval does not."
            )
        if unlisted := self.test.unlisted:
            warnings.append(
                f"The qrels judge {unlisted:,} more queries, which have no list and are left out. "
                "If the first stage found nothing for them, the means are too high."
            )
        warnings += [
            f"{label}: {each.cost.repairs:,} of {each.cost.replies:,} replies needed repair. "
            "What a reply leaves out is ordered by a hash, which scores at random and has no bias."
            for label, each in self.outcome.rerankings.items()
            if each.cost.repairs > each.cost.replies / 2
        ]
        return warnings

    @property
    def provenance(self) -> dict[str, Any]:
        return self.settings.provenance | self.outcome.model

    def metrics(self) -> dict[str, Any]:
        scores, audit = self.scores, self.outcome.audit
        where_they_apply = {
            "caveats": scores.caveats,
            "baseline_run": self.settings.baseline,
            "significance": scores.significance,
            "missing": scores.missing,
            "unlisted": self.test.unlisted,
            "segments": scores.segments,
            "methods": self.methods,
            "calibrations": self.calibrations,
            "audit": audit and msgspec.to_builtins(self.audit) | {"cost": audit.cost},
        }
        return msgspec.to_builtins(
            scores.means
            | {"queries": len(self.test.qrels), "against": self.test.against}
            | {"verdict": scores.verdict, "judged": scores.judged}
            | {key: value for key, value in where_they_apply.items() if value}
            | {"settings": self.provenance}
        )

    def _quality(self, run: Run) -> float:
        return means(self._measure(run))[self.scores.measure]

    def _measure(self, run: Run) -> PerQuery:
        settings = self.settings
        return measure_per_query(run, self.test.qrels, settings.metrics, **settings.measuring)
