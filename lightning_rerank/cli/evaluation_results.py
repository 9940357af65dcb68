"""Scoring rankings, and saving and printing the results."""

import logging
from pathlib import Path
from typing import Any

import msgspec
import rich

from lightning_rerank.cli import output
from lightning_rerank.data.lists import Run
from lightning_rerank.evaluation.per_query import write_per_query
from lightning_rerank.evaluation.report.tables import score_tables, segment_tables
from lightning_rerank.evaluation.scoring import score_run
from lightning_rerank.evaluation.testset import TestSet
from lightning_rerank.settings.evaluation import EvaluationSettings

log = logging.getLogger(__name__)


def save_scores(
    settings: EvaluationSettings, test: TestSet, run: Run, folder: Path
) -> dict[str, Any]:
    if not test.qrels:
        log.info(f"Wrote {folder / 'run.trec'}. There are no labels to score it against.")
        return {}
    scores = score_run(run, test, settings)
    metrics: dict[str, Any] = msgspec.to_builtins(
        scores.means
        | {"queries": len(test.qrels), "against": test.against, "verdict": scores.verdict}
        | {key: getattr(scores, key) for key in ("significance", "judged", "missing", "segments")}
    )
    write_per_query(folder, scores.values)
    output.write_metrics(folder, metrics | {"settings": _provenance(settings)})
    rich.print(*score_tables(scores), *list(segment_tables(scores))[:1])
    print(scores.verdict)
    log.info(f"Means over {len(test.qrels)} queries, against {test.against}. Saved in {folder}")
    for warning in scores.warnings:
        log.warning(warning)
    return metrics


def _provenance(settings: EvaluationSettings) -> dict[str, Any]:
    data = {key: getattr(settings.data, key) for key in ("test", "qrels", "limit")}
    keys = ("run",) if settings.run else ("checkpoint", "order", "depth", "schedule", "seed")
    return data | {key: msgspec.to_builtins(getattr(settings, key)) for key in keys}
