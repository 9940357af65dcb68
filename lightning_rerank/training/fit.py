"""One training run, from checked data to a `model/` folder."""

import logging
import math
import time
from functools import partial
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer, seed_everything
from lightning.pytorch.callbacks import RichProgressBar
from lightning.pytorch.loggers import Logger
from msgspec.structs import replace

from lightning_rerank.data.datamodule import RankingDataModule
from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.splits import Split
from lightning_rerank.errors import NonFiniteError
from lightning_rerank.losses import Objective, OrdinalLoss
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.saving import Grading, save_model
from lightning_rerank.ranking.schedules import choose_schedule
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.settings.scorer import SetSettings
from lightning_rerank.training.callbacks import KeepBest, PeriodicCheckpoint
from lightning_rerank.training.module import RerankerModule
from lightning_rerank.training.propensity import estimate_offline
from lightning_rerank.training.targets import targets_of
from lightning_rerank.training.validation import MEASURE, SHUFFLED, Validation

log = logging.getLogger(__name__)


class Training:
    """Making one checks all that can be checked. Then `load` the weights, and `fit`."""

    def __init__(
        self, settings: RunSettings, train: list[RankingList], val: Split, objective: Objective
    ) -> None:
        self.settings = settings
        self.objective = objective
        self.hardware = Hardware.choose(settings.trainer.accelerator, settings.trainer.precision)
        self.data = RankingDataModule(train, val.lists, settings)
        self.schedule = choose_schedule(
            settings.schedule, settings.scorer, self.data.trained_list_size
        )
        order_free = isinstance(settings.scorer, SetSettings) and settings.schedule.name != "window"
        self.validation = Validation(
            val, self.schedule, depth=settings.depth, seed=settings.seed, order_free=order_free
        )
        objective.prepare(targets_of(train))

        self.blueprint = Blueprint.from_settings(settings)
        layout, ips = self.blueprint.layout, settings.loss.ips
        layout.check(train, settings.data.list_size, with_answer=settings.loss.lm_weight > 0)
        self.check_rankable(val.lists)
        self.reference = Blueprint.from_folder(ips.reference) if ips.reference else self.blueprint

    def check_rankable(self, lists: list[RankingList]) -> None:
        depth = self.settings.depth
        self.blueprint.layout.check([each.top(depth) for each in lists], self.schedule.width(depth))

    def load(self, folder: Path) -> RerankerModule:
        settings = self.settings
        if self.objective.propensity is not None and settings.loss.propensity == "offline":
            self._estimate_propensity(folder / "propensity.json")
        seed_everything(settings.seed, verbose=False)
        scorer = self.blueprint.for_training(settings.model, self.hardware)
        return RerankerModule(scorer, self.objective, self.validation, settings)

    def fit(self, module: RerankerModule, folder: Path, logger: Logger) -> dict[str, Any]:
        """Returns the best model's validation metrics."""
        settings, save = self.settings, partial(self._save, module)
        best = KeepBest(self.validation, save, folder)
        periodic = PeriodicCheckpoint(settings.checkpoint_interval, save, folder / "checkpoints")

        steps = len(self.data.steps)
        log.info(
            f"Training {settings.model.name} on {len(self.data.train_lists)} lists for {steps} "
            f"steps of {settings.data.lists_per_step} "
            f"({self.hardware.device}, {self.hardware.precision})."
        )
        started = time.perf_counter()
        try:
            self._trainer(logger, periodic, best).fit(module, self.data)
        except NonFiniteError as error:
            kept = [str(path) for path in (periodic.folder, folder / "model") if path.exists()]
            outcome = f"Kept {' and '.join(kept)}" if kept else "Nothing was saved yet"
            raise NonFiniteError(f"{error}. {outcome}. Try a lower optim.lr.") from None
        return {
            "first_stage": {MEASURE: self.validation.first_stage},
            "reranked": {MEASURE: best.metrics[MEASURE]},
            "reranked_shuffled": {MEASURE: best.metrics[SHUFFLED]},
            "best_step": best.step,
            "steps": steps,
            "seconds": round(time.perf_counter() - started, 1),
        }

    def _trainer(self, logger: Logger, *callbacks: Callback) -> Trainer:
        settings, steps = self.settings, self.data.steps
        # An epoch of a small file may be a step or two, and validation would then be the run.
        each_epoch = max(math.ceil(steps.per_epoch), math.ceil(len(steps) / 10))
        return Trainer(
            accelerator=self.hardware.device.type,
            devices=settings.trainer.devices,
            precision=self.hardware.precision,  # type: ignore[arg-type]
            max_steps=len(steps),
            max_epochs=1,
            val_check_interval=min(settings.validate_every or each_epoch, len(steps)),
            num_sanity_val_steps=0,
            logger=logger,
            log_every_n_steps=min(settings.trainer.log_every_n_steps, len(steps)),
            callbacks=[RichProgressBar(), *callbacks],
            enable_checkpointing=False,
            enable_model_summary=False,
        )

    def _estimate_propensity(self, path: Path) -> None:
        assert self.objective.propensity is not None
        reference = self.reference.for_inference(self.hardware.device, self.hardware.precision)
        estimate_offline(self.objective.propensity, reference, self.data.train_lists, self.settings)
        self.objective.propensity.save(path)
        log.info(f"Saved the propensities. Reuse them with loss.propensity={path}")

    def _save(self, module: RerankerModule, folder: Path) -> None:
        ordinal = [loss for loss in self.objective.losses if isinstance(loss, OrdinalLoss)]
        spec = replace(
            self.blueprint.spec,
            adapter=self.settings.model.lora is not None,
            list_size=self.data.trained_list_size,
            precision=self.hardware.precision,
            grading=Grading(ordinal[0].grades, ordinal[0].thresholds.tolist()) if ordinal else None,
        )
        save_model(folder, module.backbone.model, self.blueprint.tokenizer, spec)
