"""Validating, keeping the best model, and stopping early."""

import logging
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import Any

from lightning import Callback, Trainer

from lightning_rerank.evaluation.caveats import marked
from lightning_rerank.evaluation.names import MEASURE, RERANKED, SHUFFLED, VALIDATED
from lightning_rerank.training.callbacks.checkpoints import Checkpoints
from lightning_rerank.training.callbacks.monitor import Monitor
from lightning_rerank.training.run_files import RunFiles, WriteFolder
from lightning_rerank.training.validation import Validation

log = logging.getLogger(__name__)


class KeepBest(Callback):
    """The best model has the highest mean of its original and shuffled scores.

    The starting model competes too, as step 0. When scores tie, the later step is kept.

    It validates by itself, since Lightning skips a validation that a resumed run was stopped in.
    A checkpoint always precedes its step's validation, which is therefore run again on resuming.
    """

    def __init__(
        self,
        validation: Validation,
        checkpoints: Checkpoints,
        monitor: Monitor,
        snapshot: Callable[[int], WriteFolder],
        files: RunFiles,
        *,
        interval: int,
        patience: int | None,
    ) -> None:
        self._validation = validation
        self._checkpoints = checkpoints
        self._monitor = monitor
        self._snapshot = snapshot
        self._files = files
        self._interval = interval
        self._patience = patience
        self.step = 0
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Any] = {}
        """The validation of the weights that are in `model/`."""

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        self.best = module.world.on_first(self._saved_best)
        self._validate_if_due(trainer, module)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        self.step = trainer.global_step
        self._validate_if_due(trainer, pl_module)

    def _saved_best(self) -> dict[str, Any]:
        """It may be from a later step than the checkpoint, if a newer checkpoint was damaged."""
        if not self._files.has_best:
            return {}
        return self._files.read_best() or max(reversed(self.history), key=score, default={})

    def _validate_if_due(self, trainer: Trainer, module: Any) -> None:
        if self.step % self._interval and self.step < trainer.max_steps:
            return
        with self._checkpoints.saved_first(trainer):
            outcome = self._validation.run(module.scorer, module.world)
            latest: dict[str, Any] = outcome.metrics | {"step": self.step}
            self.history.append(latest)
            if is_best := not self.best or score(latest) >= score(self.best):
                self.best, write = latest, self._snapshot(self.step)
                module.world.on_first(partial(self._files.save_best, write, outcome.write, latest))
        self._monitor.validated(
            module, self.step, *(latest[each][MEASURE] for each in (RERANKED, SHUFFLED))
        )
        first_stage, original, shuffled = (
            marked(f"{latest[system][MEASURE]:.4f}", self._validation.caveats, system, MEASURE)
            for system in VALIDATED
        )
        log.info(
            f"Step {self.step}: validation {MEASURE} {original}, shuffled {shuffled}, "
            f"first stage {first_stage}" + (". Saved as the best so far." if is_best else ".")
        )
        since_gain = len(self.history) - 1 - self.history.index(max(self.history, key=score))
        if self._patience and since_gain >= self._patience and self.step < trainer.max_steps:
            log.info(f"Stopping early: no gain in {since_gain} validations.")
            trainer.should_stop = True

    def on_save_checkpoint(self, _: Trainer, __: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["validations"] = self.history

    def on_load_checkpoint(self, _: Trainer, __: Any, checkpoint: dict[str, Any]) -> None:
        self.step, self.history = checkpoint["global_step"], checkpoint.get("validations", [])


def score(validated: dict[str, Any]) -> float:
    return fmean(validated[system][MEASURE] for system in (RERANKED, SHUFFLED))
