"""What a run writes as it goes."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

from lightning import Callback, LightningModule, Trainer

from lightning_rerank.data.trec import write_run
from lightning_rerank.training.validation import MEASURE, SHUFFLED, Validation

Save = Callable[[Path], None]

log = logging.getLogger(__name__)


class KeepBest(Callback):
    """Saves the model whenever the mean of its original and shuffled scores is the best so far."""

    def __init__(self, validation: Validation, save: Save, folder: Path) -> None:
        self._validation = validation
        self._save = save
        self._folder = folder
        self.metrics: dict[str, float] = {}
        self.step = 0

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # Lightning then validates the last weights, even between two of its intervals.
        trainer.should_stop |= trainer.global_step == trainer.max_steps

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        metrics = self._validation.metrics
        is_best = not self.metrics or fmean(metrics.values()) >= fmean(self.metrics.values())
        if is_best:
            self._save(self._folder / "model")
            write_run(self._folder / "validation.trec", self._validation.runs["original"])
            self.metrics, self.step = metrics, trainer.global_step
        log.info(
            f"Step {trainer.global_step}: validation {MEASURE} {metrics[MEASURE]:.4f}, "
            f"shuffled {metrics[SHUFFLED]:.4f}, first stage {self._validation.first_stage:.4f}"
            + (". Saved as the best so far." if is_best else ".")
        )


class PeriodicCheckpoint(Callback):
    """Saves the trainer's state, and the latest weights as a model folder.

    Lightning's ModelCheckpoint ignores a time interval under manual optimisation.
    """

    def __init__(self, interval: int | timedelta, save: Save, folder: Path) -> None:
        self.folder = folder
        self._save = save
        self._interval = interval
        self._saved_at = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if isinstance(self._interval, int):
            due = trainer.global_step % self._interval == 0
        else:
            due = time.monotonic() - self._saved_at >= self._interval.total_seconds()
        if due or trainer.global_step == trainer.max_steps:
            partial = self.folder / "last.partial"
            trainer.save_checkpoint(partial, weights_only=False)
            partial.replace(self.folder / "last.ckpt")
            self._save(self.folder / "last")
            self._saved_at = time.monotonic()
