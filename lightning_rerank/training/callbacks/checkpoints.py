"""Checkpoints: at an interval, before each validation, and on SIGTERM."""

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any, NoReturn

from lightning import Callback, Trainer

from lightning_rerank.distributed.signals import on_sigterm
from lightning_rerank.distributed.world import World
from lightning_rerank.errors import Interrupted
from lightning_rerank.training.run_files import CHECKPOINT, RunFiles, WriteFolder

log = logging.getLogger(__name__)


class Checkpoints(Callback):
    """Saves the trainer's state, and the latest weights as a model folder.

    Lightning's ModelCheckpoint ignores a time interval under manual optimisation.
    """

    def __init__(
        self,
        files: RunFiles,
        interval: int | timedelta,
        snapshot: Callable[[int], WriteFolder],
        world: World,
        facts: dict[str, Any],
    ) -> None:
        """`facts` say what the run rests on, beyond its settings."""
        self._files = files
        self._interval = interval
        self._snapshot = snapshot
        self._world = world
        self._facts = facts
        self._started = self._saved_at = time.monotonic()
        self._saved_step = 0
        self._must_stop = False

    @property
    def seconds(self) -> float:
        """Of the run so far, without the time that it lay interrupted."""
        return time.monotonic() - self._started

    def on_train_start(self, *_: Any) -> None:
        # In place of Lightning's handler, which would end one rank on its own, and save nothing.
        # Lightning restores the earlier one when it ends.
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_must_stop", True))

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if isinstance(self._interval, int):
            due = trainer.global_step % self._interval == 0
        else:
            due = time.monotonic() - self._saved_at >= self._interval.total_seconds()
        due, must_stop = self._world.any(due, self._must_stop)
        if due or must_stop:
            self.save(trainer)
        if must_stop:
            self._stop()

    def save(self, trainer: Trainer) -> None:
        if trainer.global_step > self._saved_step:
            for logger in trainer.loggers:
                logger.save()
            write = self._snapshot(trainer.global_step)
            self._world.on_first(partial(self._files.save_last, write))
            # Last, as it marks both as done.
            trainer.save_checkpoint(self._files.folder / CHECKPOINT, weights_only=False)
            self._saved_step, self._saved_at = trainer.global_step, time.monotonic()

    @contextmanager
    def saved_first(self, trainer: Trainer) -> Iterator[None]:
        """For long work between steps, which SIGTERM may then cut short."""
        self.save(trainer)
        with on_sigterm(self._stop):
            if any(self._world.any(self._must_stop)):
                self._stop()
            yield

    def _stop(self) -> NoReturn:
        step = self._saved_step
        log.info(f"Stopped, with step {step} saved." if step else "Stopped before the first step.")
        raise Interrupted

    def on_save_checkpoint(self, _: Trainer, __: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {"facts": self._facts, "seconds": self.seconds}

    def on_load_checkpoint(self, _: Trainer, __: Any, checkpoint: dict[str, Any]) -> None:
        self._saved_step = checkpoint["global_step"]
        self._started -= checkpoint.get("seconds", 0)
