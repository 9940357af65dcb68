"""Checkpoints from which a run ends as if it had never stopped."""

import logging
import signal
import time
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from lightning import Callback, Trainer
from msgspec import convert, to_builtins

from lightning_rerank.basis import BASE_FILES, LISTS, Basis
from lightning_rerank.comparison.differences import flatten
from lightning_rerank.distributed.world import on_sigterm
from lightning_rerank.errors import Interrupted
from lightning_rerank.model.files import model_version
from lightning_rerank.settings.base import parse_settings
from lightning_rerank.settings.run import DEFAULTS, RunSettings
from lightning_rerank.training import checkpoint_file
from lightning_rerank.training.run_files import CHECKPOINT, PREVIOUS_CHECKPOINT, RunFiles
from lightning_rerank.training.validation import validate_now

_MAY_CHANGE = (
    *(
        "model",
        "revision",
        "train",
        "val",
        "test",
        "qrels",
        "topics",
        "corpus",
    ),  # Their content counts.
    *("tokens_per_pass", "activation_checkpointing", "eval_batch_size"),
)

log = logging.getLogger(__name__)


class ExactResume(Callback):
    """Saves `checkpoints/last.ckpt` at an interval, before each validation, and on SIGTERM.

    It keeps the one before too, and the latest weights as a model folder. `every` is in steps, or
    a duration such as "30s", "10m" or "2h". It refuses to resume with other settings or lists.

        resume = ExactResume("run")
        Trainer(callbacks=[resume]).fit(module, data, ckpt_path=resume.checkpoint)
    """

    def __init__(
        self, folder: str | Path | RunFiles, every: int | str = DEFAULTS.checkpoint_every
    ) -> None:
        parse_settings({"checkpoint_every": every}, RunSettings)
        self._files = RunFiles.at(folder)
        self._every = every if isinstance(every, int) else _seconds(every)
        self._started = self._saved_at = time.monotonic()
        self._saved_step = 0
        self._is_saved, self._must_stop, self._owes_validation = True, False, False

    @property
    def checkpoint(self) -> Path | None:
        """The newest intact one, if there is any."""
        if not any(
            (self._files.folder / each).exists() for each in (CHECKPOINT, PREVIOUS_CHECKPOINT)
        ):
            return None
        checkpoint_file.restore_checkpoint(self._files)
        return self._files.folder / CHECKPOINT

    @property
    def seconds(self) -> float:
        """Of the run so far, without the time that it lay interrupted."""
        return time.monotonic() - self._started

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        self._handling = ExitStack()
        self._basis: Basis | None = None
        if stage == "fit":
            self._handling.enter_context(on_sigterm(self._on_sigterm))
            self._started = self._saved_at = time.monotonic()

    def on_fit_start(self, trainer: Trainer, _: Any) -> None:
        self._files.require_new(CHECKPOINT, trainer)
        if self._owes_validation and self._saved_step >= trainer.estimated_stepping_batches:
            validate_now(trainer)  # There is no step left, so training will not start.

    def on_train_start(self, trainer: Trainer, _: Any) -> None:
        # In place of Lightning's handler, which would end one rank on its own, and save nothing.
        signal.signal(signal.SIGTERM, lambda *_: self._on_sigterm())
        if self._owes_validation:  # Lightning would take it for done.
            validate_now(trainer)

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: Any, batch: Any, batch_idx: int
    ) -> None:
        """At the end of a batch, its metrics have not reached the loggers yet."""
        self._is_saved = False
        if batch_idx % trainer.accumulate_grad_batches == 0:
            if isinstance(self._every, int):
                due = trainer.global_step % self._every == 0
            else:
                due = time.monotonic() - self._saved_at >= self._every
            self._save_if(due, trainer, pl_module)

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        """SIGTERM may then cut the validation short."""
        self._owes_validation = self._has_validated = False
        is_mid_step = (
            trainer.fit_loop.batch_idx + 1
        ) % trainer.accumulate_grad_batches and not trainer.is_last_batch
        if trainer.state.fn == "fit" and not trainer.sanity_checking and not is_mid_step:
            self._save_if(True, trainer, pl_module)
            self._is_saved = True

    def on_validation_epoch_end(self, *_: Any) -> None:
        self._has_validated = True

    def on_train_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._save_if(True, trainer, pl_module)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint |= {
            "seconds": self.seconds,
            "owes_validation": trainer.validating and not self._has_validated,
        }
        if trainer.state.fn == "fit":
            self._basis = self._basis or _basis_of(pl_module, trainer)
            checkpoint["basis"] = to_builtins(self._basis)

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]
    ) -> None:
        if "basis" in checkpoint:
            saved = convert(checkpoint["basis"], Basis)
            advice = "Choose another folder."
            _basis_of(pl_module, trainer).require_of(saved, self._files.folder, advice)
        self._saved_step = checkpoint["global_step"]
        self._started -= checkpoint.get("seconds", 0)
        self._owes_validation = (
            checkpoint.get("owes_validation", True) and trainer.enable_validation
        )

    def teardown(self, *_: Any, **__: Any) -> None:
        self._handling.close()

    def on_exception(self, trainer: Trainer, *_: Any) -> None:
        if handling := getattr(self, "_handling", None):
            trainer._signal_connector.teardown()  # Or it would put our handler back.
            handling.close()

    def _save_if(self, due: bool, trainer: Any, module: Any) -> None:
        learner = module.learner
        due, must_stop = learner.world.any(due, self._must_stop)
        if (
            (due or must_stop)
            and trainer.global_step > self._saved_step
            and not trainer.fast_dev_run
        ):
            learner.world.on_first(partial(self._files.save_last, learner.snapshot()))
            checkpoint_file.save_checkpoint(trainer, self._files, learner.world)
            self._saved_step, self._saved_at = trainer.global_step, time.monotonic()
        if must_stop:
            self._stop()

    def _on_sigterm(self) -> None:
        self._must_stop = True
        if self._is_saved:
            self._stop()

    def _stop(self) -> NoReturn:
        step = self._saved_step
        log.info(f"Stopped, with step {step} saved." if step else "Stopped before the first step.")
        raise Interrupted


def _basis_of(module: Any, trainer: Any) -> Basis:
    """What the run rests on. Lightning itself would resume with any settings and any data."""
    learner, data = module.learner, trainer.datamodule
    spec, base, (train, val) = learner.blueprint.spec, learner.blueprint.base, data.splits
    keys = {
        **data.hparams,
        **module.hparams,
        "data_seed": data.seed,
        "max_passage_tokens": spec.max_passage_tokens,
    }
    inputs = {
        LISTS: train.fingerprint(val.lists),
        BASE_FILES: model_version(base.name, base.revision),
    }
    return Basis(flatten(keys, skip=_MAY_CHANGE), inputs)


def _seconds(duration: str) -> float:
    unit = {"s": "seconds", "m": "minutes", "h": "hours"}[duration[-1]]
    return timedelta(**{unit: float(duration[:-1])}).total_seconds()
