"""The module, the data and the Trainer that a run's settings describe."""

import logging
import math
from typing import Any

import torch
from hydra.utils import instantiate
from lightning import Callback, Trainer, seed_everything
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import Logger, WandbLogger
from msgspec import to_builtins
from msgspec.structs import asdict
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from lightning_rerank.callbacks import ExactResume, KeepBest, Throughput
from lightning_rerank.cli.config_file import escaped
from lightning_rerank.cli.user_code import import_target
from lightning_rerank.data.splits import Split
from lightning_rerank.data.store.training_lists import TrainingLists
from lightning_rerank.datamodule import RankingDataModule
from lightning_rerank.distributed.world import World
from lightning_rerank.errors import InputError, NonFiniteError, RerankError, first_line
from lightning_rerank.evaluation.files import MEASURE
from lightning_rerank.heartbeat import Heartbeat
from lightning_rerank.module import RerankerModule
from lightning_rerank.ranking.passage_limit import describe_cuts
from lightning_rerank.settings.run import DEFAULT_PASSAGE_TOKENS, RunSettings
from lightning_rerank.training.checkpoint_file import CheckpointFile, read_checkpoint
from lightning_rerank.training.run_files import CHECKPOINT, PROPENSITY_FILE, RunFiles
from lightning_rerank.training.strategies import choose_strategy

log = logging.getLogger(__name__)


class Training:
    """Making one checks all that can be checked, and loads the weights. Then `fit`."""

    def __init__(
        self,
        settings: RunSettings,
        loss: dict[str, Any],
        splits: tuple[TrainingLists, Split],
        test: Split | None,
        world: World,
        files: RunFiles,
        *,
        resume: bool,
    ) -> None:
        self._settings, self._world, self._files = settings, world, files
        self._checkpoint = files.folder / CHECKPOINT if resume else None
        self._data = _data_module(settings, splits, test)
        # A resumed run keeps what `auto` and the hub's main branch meant when it began.
        self._facts: dict[str, Any] = {
            "precision": settings.trainer.precision,
            "revision": settings.model.revision,
            "max_passage_tokens": settings.data.max_passage_tokens,
            "max_steps": settings.trainer.max_steps,
        }
        self.resumed_step = world.together(self._recall) if resume else 0
        self._keeper = KeepBest(files, settings.monitor, settings.patience)
        self._callbacks = world.together(
            lambda: _created(settings.callbacks, "callbacks", Callback)
        )
        self._loggers = world.together(lambda: _created(settings.loggers, "loggers", Logger))
        seed_everything(settings.seed, verbose=False)
        self._module = world.together(lambda: self._make_module(loss))
        learner = self._module.learner
        learner.prepare(self._data, world, self._facts["precision"], is_resuming=resume)
        for key in ("precision", "revision", "max_passage_tokens"):
            self._facts[key] = getattr(learner.blueprint.spec, key)

    def fit(self, loggers: list[Logger]) -> dict[str, Any]:
        """Returns the best model's validation metrics."""
        settings, world, learner = self._settings, self._world, self._module.learner
        per_epoch, length = len(self._data.train_dataloader()), self._facts["max_steps"]
        steps = length or settings.trainer.max_epochs * per_epoch
        if learner.loss.settings.propensity == "offline" and not self._checkpoint:
            world.on_first(self._save_propensity)
        self._announce(steps)
        resume = ExactResume(self._files, settings.checkpoint_every)
        report = _Report(steps, self._facts, is_shown=world.is_first)
        trainer = Trainer(
            accelerator=world.device.type,
            strategy=choose_strategy(learner),
            devices=world.size // world.nodes,
            num_nodes=world.nodes,
            plugins=[world.cluster, CheckpointFile()],
            precision=self._facts["precision"],
            max_steps=length or -1,
            max_epochs=-1 if length else settings.trainer.max_epochs,
            # An epoch of a small file may be a step or two, and validation would then be the run.
            val_check_interval=settings.validate_every or max(per_epoch, math.ceil(steps / 10)),
            check_val_every_n_epoch=None,
            num_sanity_val_steps=0,
            logger=[*loggers, *self._loggers] or False,
            log_every_n_steps=settings.trainer.log_every_n_steps,
            callbacks=[Throughput(), report, resume, self._keeper, *self._callbacks],
            default_root_dir=self._files.folder,
            enable_checkpointing=any(isinstance(each, Checkpoint) for each in self._callbacks),
            enable_autolog_hparams=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        try:
            with report.progress:
                trainer.fit(self._module, self._data, ckpt_path=self._checkpoint)
        except NonFiniteError as error:
            raise NonFiniteError(
                f"{error}. Kept what {self._files.folder} held. Try a lower optim.lr."
            ) from None
        except torch.OutOfMemoryError as error:
            raise RerankError(
                f"{first_line(error)}\nRun the command again with model.tokens_per_pass="
                f"{learner.scorer.backbone.tokens_per_pass // 2} or "
                "model.activation_checkpointing=true. It goes on from its last checkpoint."
            ) from None
        return self._keeper.metrics | {"seconds": round(resume.seconds, 1)}

    def _recall(self) -> int:
        assert self._checkpoint is not None
        checkpoint, settings = read_checkpoint(self._checkpoint), self._settings
        if checkpoint["format_version"] == 1:  # Such a run knew only these two defaults.
            lists = settings.trainer.max_epochs * len(self._data.splits[0]) * self._data.views
            self._facts["max_steps"] = settings.trainer.max_steps or math.ceil(
                lists / settings.data.lists_per_step
            )
            if not (settings.data.max_passage_tokens or settings.checkpoint):
                self._facts["max_passage_tokens"] = DEFAULT_PASSAGE_TOKENS
        self._facts |= checkpoint.get("facts", {})
        log.info(f"Resuming after step {checkpoint['global_step']}.")
        return int(checkpoint["global_step"])

    def _make_module(self, loss: dict[str, Any]) -> RerankerModule:
        settings = self._settings
        model, optim = to_builtins(settings.model), to_builtins(settings.optim)
        name = model.pop("name")
        return RerankerModule(
            settings.checkpoint or name,
            scorer=type(settings.scorer) if settings.checkpoint else settings.scorer,
            loss=loss | to_builtins(settings.loss),
            schedule=settings.schedule,
            depth=settings.depth,
            metrics=[MEASURE],
            seed=settings.seed,
            optimizer=optim.pop("name"),
            max_passage_tokens=self._facts["max_passage_tokens"],
            **model | optim | {"revision": self._facts["revision"]},
        )

    def _announce(self, steps: int) -> None:
        world, lists, train = self._world, self._settings.data.lists_per_step, self._data.splits[0]
        where = world.device.type
        if world.strategy != "single":
            where = f"{world.strategy} on {world.size} × {where}"
        log.info(
            f"Training {self._settings.model.name} on {len(train)} lists for "
            f"{steps} steps of {lists} ({where}, {self._facts['precision']})."
        )
        log.info(describe_cuts(self._module.learner.scorer, train))
        if lists < world.size:
            log.warning(
                f"Only {lists} of {world.size} devices have work: raise data.lists_per_step."
            )

    def _save_propensity(self) -> None:
        objective: Any = self._module.learner.objective
        with self._files.adding() as draft:
            objective.propensity.save(draft / PROPENSITY_FILE)
        path = self._files.folder / PROPENSITY_FILE
        log.info(f"Saved the propensities. Reuse them with loss.propensity={path}")


def _data_module(
    settings: RunSettings, splits: tuple[TrainingLists, Split], test: Split | None
) -> RankingDataModule:
    keys, augmentation = asdict(settings.data), settings.augmentation
    del keys["max_passage_tokens"]
    data = RankingDataModule(
        augmentation=augmentation.custom.instance if augmentation.custom else augmentation.name,
        views=augmentation.views,
        eval_batch_size=len(splits[1].lists),  # So that passes are filled as `evaluate` fills them.
        seed=settings.seed,
        **keys,
    )
    data.splits = splits  # They were read before torch was imported, so that bad data fails fast.
    if test:
        data.test = test
    return data


def _created(nodes: dict[str, dict[str, Any]], section: str, kind: type) -> list[Any]:
    created = []
    for name, node in nodes.items():
        import_target(str(node.get("_target_", "")), key := f"{section}.{name}")
        try:
            created.append(instantiate(escaped(node), _convert_="all"))
        except Exception as error:  # Hydra wraps whatever the class raises.
            raise InputError(f"{key}: {error.__cause__ or error}") from error
        if not isinstance(created[-1], kind):
            raise InputError(f"{key} must be a Lightning {kind.__name__}")
    return created


class _Report(Callback):
    """Shows progress, numbers the logged rows by step from 1, and records the run's `facts`."""

    def __init__(self, steps: int, facts: dict[str, Any], *, is_shown: bool) -> None:
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        self.progress = Progress(*columns, TextColumn("{task.fields[note]}"), disable=not is_shown)
        self._steps, self._facts, self._step, self._heartbeat = steps, facts, 0, Heartbeat()

    def on_train_start(self, *_: Any) -> None:
        self._task = self.progress.add_task(
            "Training", total=self._steps, completed=self._step, note=""
        )

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        self._step, loss = trainer.global_step, f"loss {outputs['loss']:.3f}"
        self.progress.update(self._task, completed=self._step, note=loss)
        self._heartbeat(f"Step {self._step} of {self._steps}: {loss}.")
        pl_module.log("step", float(self._step), batch_size=1)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        pl_module.log("step", float(self._step), sync_dist=True)
        propensity = pl_module.learner.objective.propensity
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger) and propensity is not None:
                logger.log_image("propensity", [_heat_map(propensity.omega.cpu())], self._step)

    def on_save_checkpoint(self, _: Trainer, __: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["facts"] = self._facts

    def on_load_checkpoint(self, _: Trainer, __: Any, checkpoint: dict[str, Any]) -> None:
        self._step = checkpoint["global_step"]


def _heat_map(omega: torch.Tensor) -> Any:
    from matplotlib.colors import LogNorm  # Slow to import.
    from matplotlib.figure import Figure

    figure, edge = Figure(layout="constrained"), len(omega) + 0.5
    axes = figure.subplots(subplot_kw={"xlabel": "output rank", "ylabel": "input position"})
    image = axes.imshow(omega.numpy(), "RdBu_r", LogNorm(0.25, 4), extent=(0.5, edge, edge, 0.5))
    figure.colorbar(image, label="times as often as with no bias")
    return figure
