"""One training run, from checked data to a `model/` folder."""

import logging
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer, seed_everything
from lightning.pytorch.loggers import Logger
from msgspec.structs import replace

from lightning_rerank.data.datamodule import RankingDataModule
from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.splits import Split
from lightning_rerank.distributed.world import World
from lightning_rerank.errors import InputError, NonFiniteError, RerankError, first_line
from lightning_rerank.evaluation.names import RERANKED, SHUFFLED, START
from lightning_rerank.losses import Objective
from lightning_rerank.ranking.method import Method
from lightning_rerank.ranking.passage_limit import describe_cuts, limit_for_training
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.training.callbacks.best import KeepBest
from lightning_rerank.training.callbacks.checkpoints import Checkpoints
from lightning_rerank.training.callbacks.monitor import Monitor, progress_bar
from lightning_rerank.training.checkpoint_file import CheckpointFile, read_checkpoint
from lightning_rerank.training.module import RerankerModule
from lightning_rerank.training.propensity import estimate_offline
from lightning_rerank.training.run_files import PROPENSITY_FILE, RunFiles
from lightning_rerank.training.snapshot import take_snapshot
from lightning_rerank.training.strategies import choose_strategy
from lightning_rerank.training.targets import all_targets
from lightning_rerank.training.validation import Validation
from lightning_rerank.training.verdict import with_verdict

log = logging.getLogger(__name__)


class Training:
    """Making one checks all that can be checked. Then `load` the weights, and `fit`."""

    def __init__(
        self,
        settings: RunSettings,
        train: Sequence[RankingList],
        val: Split,
        objective: Objective,
        world: World,
        resume_from: Path | None = None,
    ) -> None:
        self.settings = settings
        self.objective = objective
        self.world = world
        self.data = RankingDataModule(train, settings)
        train = self.data.train_lists
        self._resume_from = resume_from
        self._estimates_offline = settings.loss.propensity == "offline" and not resume_from
        self.resumed_step = 0
        # A resumed run keeps what `auto` and the hub's main branch meant when it began.
        self._facts: dict[str, Any] = {
            "precision": settings.trainer.precision,
            "revision": settings.model.revision,
            "data": train.fingerprint(val.lists),
        }
        if resume_from:
            self._recall(resume_from)

        model = replace(settings.model, revision=self._facts["revision"])
        self.blueprint = Blueprint.from_settings(replace(settings, model=model))
        if not resume_from:
            self.blueprint = limit_for_training(self.blueprint, settings, train, val.lists)
        elif limit := self._facts.get("max_passage_tokens"):  # Older runs had the fixed default.
            self.blueprint = self.blueprint.cut_at(limit)
        self.hardware = self.blueprint.base.choose_hardware(world.device, self._facts["precision"])
        if world.is_sharded and self.hardware.precision == "16-mixed":
            raise InputError("trainer=fsdp needs trainer.precision=bf16-mixed or 32-true")
        spec, layout, ips = self.blueprint.spec, self.blueprint.layout, settings.loss.ips
        self._facts |= {"precision": self.hardware.precision, "revision": spec.revision}
        self._facts["max_passage_tokens"] = spec.max_passage_tokens

        self.list_size = max(self.data.trained_list_size, spec.list_size or 0)
        self.method = Method(settings.schedule, spec.scorer, self.list_size, settings.seed, layout)
        self.validation = Validation(val, self.method, depth=settings.depth, seed=settings.seed)
        objective.prepare(all_targets(train))
        width = settings.data.list_size
        layout.check(train.hardest_to_fit(width), width, with_answer=settings.loss.lm_weight > 0)
        self.method.check(val.lists, settings.depth)
        self.reference = Blueprint.from_folder(ips.reference) if ips.reference else self.blueprint

    def load(self) -> RerankerModule:
        settings, world = self.settings, self.world
        if not world.agree(self._facts):
            raise InputError("The ranks have different lists, base models or precisions")
        if self._estimates_offline:
            self._estimate_propensity()
        seed_everything(settings.seed, verbose=False)
        shards = world.size if world.is_sharded else 0
        load = partial(self.blueprint.for_training, settings.model, self.hardware, shards)
        return RerankerModule(world.together(load), self.objective, settings, world)

    def fit(self, module: RerankerModule, files: RunFiles, loggers: list[Logger]) -> dict[str, Any]:
        """Returns the best model's validation metrics."""
        settings, world, steps = self.settings, self.world, self.data.steps
        snapshot = partial(take_snapshot, module, self.blueprint, self.list_size)
        progress = progress_bar(disable=not world.is_first)
        monitor = Monitor(settings.trainer.log_every_n_steps, progress)
        checkpoints = Checkpoints(files, settings.checkpoint_interval, snapshot, world, self._facts)
        # An epoch of a small file may be a step or two, and validation would then be the run.
        interval = settings.validate_every or math.ceil(max(steps.per_epoch, len(steps) / 10))
        keeper = KeepBest(
            self.validation,
            checkpoints,
            monitor,
            snapshot,
            files,
            interval=interval,
            patience=settings.patience,
        )
        if self._estimates_offline:
            world.on_first(lambda: self._save_propensity(files))
        self._announce()
        trainer = self._trainer(module, files, loggers, [monitor, checkpoints, keeper])
        try:
            with progress:
                trainer.fit(module, self.data, ckpt_path=self._resume_from)
        except NonFiniteError as error:
            kept = f"Kept what {files.folder} held" if keeper.step else "No step was taken"
            raise NonFiniteError(f"{error}. {kept}. Try a lower optim.lr.") from None
        except torch.OutOfMemoryError as error:
            raise RerankError(
                f"{first_line(error)}\nRun the command again with model.tokens_per_pass="
                f"{module.backbone.tokens_per_pass // 2} or model.activation_checkpointing=true. "
                "It goes on from its last checkpoint."
            ) from None
        metrics = dict(keeper.best)
        metrics |= {"best_step": metrics.pop("step"), "steps": keeper.step}
        metrics["seconds"] = round(checkpoints.seconds, 1)
        if (first := keeper.history[0])["step"] == 0:  # A stored run may not have validated it.
            metrics[START] = {system: first[system] for system in (RERANKED, SHUFFLED)}
        return with_verdict(metrics, self.validation.caveats)

    def _recall(self, path: Path) -> None:
        checkpoint = read_checkpoint(path)
        self._facts = checkpoint.get("facts", self._facts)
        self.resumed_step = checkpoint["global_step"]
        log.info(f"Resuming after step {self.resumed_step}.")

    def _announce(self) -> None:
        world, lists = self.world, self.settings.data.lists_per_step
        where = world.device.type
        if world.strategy != "single":
            where = f"{world.strategy} on {world.size} × {where}"
        log.info(
            f"Training {self.settings.model.name} on {len(self.data.train_lists)} lists for "
            f"{len(self.data.steps)} steps of {lists} ({where}, {self.hardware.precision})."
        )
        log.info(describe_cuts(self.blueprint.layout, self.data.train_lists))
        if lists < world.size:
            log.warning(
                f"Only {lists} of {world.size} devices have work: raise data.lists_per_step."
            )

    def _trainer(
        self,
        module: RerankerModule,
        files: RunFiles,
        loggers: list[Logger],
        callbacks: list[Callback],
    ) -> Trainer:
        world = self.world
        return Trainer(
            accelerator=world.device.type,
            strategy=choose_strategy(module),
            devices=world.size // world.nodes,
            num_nodes=world.nodes,
            plugins=[world.cluster, CheckpointFile(files)],
            precision=self.hardware.precision,  # type: ignore[arg-type]
            max_steps=len(self.data.steps),
            max_epochs=1,
            logger=loggers or False,
            log_every_n_steps=1,
            callbacks=callbacks,
            use_distributed_sampler=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )

    def _estimate_propensity(self) -> None:
        propensity, lists = self.objective.propensity, self.data.train_lists
        assert propensity is not None
        asked = self.hardware.device, self.settings.trainer.precision
        hardware = self.reference.base.choose_hardware(*asked)
        reference = self.reference.for_inference(hardware.device, hardware.precision)
        estimate_offline(propensity, reference, lists, self.settings, self.world)

    def _save_propensity(self, files: RunFiles) -> None:
        assert self.objective.propensity is not None
        with files.adding() as draft:
            self.objective.propensity.save(draft / PROPENSITY_FILE)
        path = files.folder / PROPENSITY_FILE
        log.info(f"Saved the propensities. Reuse them with loss.propensity={path}")
