"""Validating, keeping the best model, and stopping early."""

import logging
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

from lightning import Callback, Trainer

from lightning_rerank.evaluation.names import MEASURE, RERANKED, SHUFFLED
from lightning_rerank.training.callbacks.checkpoints import Checkpoints
from lightning_rerank.training.callbacks.monitor import Monitor
from lightning_rerank.training.validation import Validation

log = logging.getLogger(__name__)


class KeepBest(Callback):
    """The best model has the highest mean of its original and shuffled scores.

    It validates by itself, since Lightning skips a validation that a resumed run was stopped in.
    A checkpoint always precedes its step's validation, which is therefore run again on resuming.
    """

    def __init__(
        self,
        validation: Validation,
        checkpoints: Checkpoints,
        monitor: Monitor,
        save_model: Callable[[Path], None],
        folder: Path,
        *,
        interval: int,
        patience: int | None,
    ) -> None:
        self._validation = validation
        self._checkpoints = checkpoints
        self._monitor = monitor
        self._save_model = save_model
        self._folder = folder
        self._interval = interval
        self._patience = patience
        self.step = 0
        self.history: list[dict[str, Any]] = []

    @property
    def best(self) -> dict[str, Any]:
        """The latest of equals."""
        return max(reversed(self.history), key=_score)

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        if self.step:
            self._validate_if_due(trainer, module)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        self.step = trainer.global_step
        self._validate_if_due(trainer, pl_module)

    def _validate_if_due(self, trainer: Trainer, module: Any) -> None:
        if self.step % self._interval and self.step < trainer.max_steps:
            return
        with self._checkpoints.saved_first(trainer):
            outcome = self._validation.run(module.scorer, module.world)
            self.history.append(outcome.metrics | {"step": self.step})
            if is_best := self.best["step"] == self.step:
                self._save_model(self._folder / "model")
                module.world.on_first(lambda: outcome.write(self._folder))
        first_stage, original, shuffled = (each[MEASURE] for each in outcome.metrics.values())
        self._monitor.validated(module, self.step, original, shuffled)
        log.info(
            f"Step {self.step}: validation {MEASURE} {original:.4f}, shuffled {shuffled:.4f}, "
            f"first stage {first_stage:.4f}" + (". Saved as the best so far." if is_best else ".")
        )
        since_gain = len(self.history) - 1 - self.history.index(max(self.history, key=_score))
        if self._patience and since_gain >= self._patience and self.step < trainer.max_steps:
            log.info(f"Stopping early: no gain in {since_gain} validations.")
            trainer.should_stop = True

    def on_save_checkpoint(self, _: Trainer, __: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["validations"] = self.history

    def on_load_checkpoint(self, _: Trainer, __: Any, checkpoint: dict[str, Any]) -> None:
        self.step, self.history = checkpoint["global_step"], checkpoint.get("validations", [])


def _score(validated: dict[str, Any]) -> float:
    return fmean(validated[system][MEASURE] for system in (RERANKED, SHUFFLED))
