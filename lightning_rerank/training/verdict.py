"""What a run achieved, in plain words."""

from collections.abc import Sequence
from typing import Any

from msgspec import to_builtins

from lightning_rerank.evaluation.caveats import Caveat, is_void
from lightning_rerank.evaluation.names import FIRST_STAGE, MEASURE, RERANKED, START
from lightning_rerank.training.callbacks.best import score


def with_verdict(metrics: dict[str, Any], caveats: Sequence[Caveat]) -> dict[str, Any]:
    """A run's `metrics.json`. It has a `verdict` only if the run fell short."""
    shortfalls = []
    if not is_void(caveats, MEASURE):
        if START in metrics and score(metrics) <= score(metrics[START]):
            kept = ", so model/ holds the starting model" * (metrics["best_step"] == 0)
            shortfalls.append(f"Training did not beat its start on validation{kept}.")
        is_behind = metrics[RERANKED][MEASURE] <= metrics[FIRST_STAGE][MEASURE]
        if is_behind and not is_void(caveats, FIRST_STAGE):
            shortfalls.append("The model does not beat the first stage on validation.")
    notes = {"verdict": " ".join(shortfalls), "caveats": to_builtins(caveats)}
    return metrics | {key: value for key, value in notes.items() if value}
