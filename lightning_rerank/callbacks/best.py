"""Keeping the best model, and stopping early."""

import logging
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
from lightning import Callback, Trainer

from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.caveats import Caveat, marked
from lightning_rerank.evaluation.files import RERANKED, SHUFFLED, START, VALIDATED
from lightning_rerank.evaluation.metrics import check_measures, parse_measure
from lightning_rerank.settings.run import DEFAULTS
from lightning_rerank.training.run_files import BEST_FILE, RunFiles
from lightning_rerank.training.validation import validate_now, with_verdict

log = logging.getLogger(__name__)


class KeepBest(Callback):
    """Keeps in `folder/model` the weights whose original and shuffled scores have the best mean.

    The starting model competes as step 0, and the last step is validated too. When scores tie, the
    later step is kept. `patience` stops the run after that many validations with no gain.
    """

    def __init__(
        self,
        folder: str | Path | RunFiles,
        monitor: str = DEFAULTS.monitor,
        patience: int | None = None,
    ) -> None:
        check_measures([name := monitor.removeprefix("val/")])
        self.measure = str(parse_measure(name))
        self._files = RunFiles.at(folder)
        self._patience = patience
        self._step = 0
        self.history: list[dict[str, Any]] = []
        self.best: dict[str, Any] = {}
        """The validation of the weights that are in `model/`."""

    @property
    def metrics(self) -> dict[str, Any]:
        """The best model's scores and the start's, with a `verdict` if training fell short."""
        metrics = dict(self.best or self._files.read_best() or {})  # Spawned ranks had their own.
        caveats = msgspec.convert(metrics.pop("caveats", []), list[Caveat])
        metrics |= {"best_step": metrics.pop("step")} | ({"steps": self._step} if self.best else {})
        return with_verdict(metrics, caveats, self.measure)

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        if stage == "fit" and not trainer.enable_validation:
            raise InputError("KeepBest needs validation: drop limit_val_batches=0")
        if self.measure not in pl_module.learner.measures:
            pl_module.learner.measures.append(self.measure)

    def on_fit_start(self, trainer: Trainer, _: Any) -> None:
        """Lightning validates neither the start, nor a run that resumes after its last step."""
        self._files.require_new(BEST_FILE, trainer)
        if not 0 < self._step < trainer.estimated_stepping_batches:
            self.on_train_end(trainer, None)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._step = trainer.global_step

    def on_train_end(self, trainer: Trainer, _: Any) -> None:
        if not self.history or self.history[-1]["step"] != self._step:
            validate_now(trainer)

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking or trainer.fast_dev_run:
            return
        validation, learner = pl_module.validation, pl_module.learner
        latest: dict[str, Any] = validation.metrics | {"step": self._step}
        self.history.append(dict(latest))
        latest["caveats"] = msgspec.to_builtins(validation.caveats)
        if (first := self.history[0])["step"] == 0:  # A stored run may not have validated it.
            latest[START] = {system: first[system] for system in (RERANKED, SHUFFLED)}
        if is_best := not self.best or self._score(latest) >= self._score(self.best):
            self.best, write = latest, learner.snapshot()
            learner.world.on_first(partial(self._files.save_best, write, validation.write, latest))
        first_stage, original, shuffled = (
            marked(f"{latest[system][self.measure]:.4f}", validation.caveats, system, self.measure)
            for system in VALIDATED
        )
        log.info(
            f"Step {self._step}: validation {self.measure} {original}, shuffled {shuffled}, "
            f"first stage {first_stage}" + (". Saved as the best so far." if is_best else ".")
        )
        since_gain = len(self.history) - 1 - self.history.index(max(self.history, key=self._score))
        if (
            self._patience
            and since_gain >= self._patience
            and self._step < trainer.estimated_stepping_batches
        ):
            log.info(f"Stopping early: no gain in {since_gain} validations.")
            trainer.should_stop = True

    def on_save_checkpoint(self, _: Trainer, __: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["validations"] = self.history

    def on_load_checkpoint(self, _: Trainer, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self._step, self.history = checkpoint["global_step"], checkpoint.get("validations", [])
        self.best = pl_module.learner.world.on_first(self._saved_best) if self._step else {}

    def _saved_best(self) -> dict[str, Any]:
        """It may be from a later step than the checkpoint, if a newer checkpoint was damaged."""
        if not self._files.has_best:
            return {}
        return self._files.read_best() or max(reversed(self.history), key=self._score, default={})

    def _score(self, validated: dict[str, Any]) -> float:
        return fmean(validated[system][self.measure] for system in (RERANKED, SHUFFLED))
