"""The `train` command."""

import gc
import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rich
from msgspec.structs import asdict
from omegaconf import DictConfig, OmegaConf
from rich.table import Column, Table

from lightning_rerank.cli import output
from lightning_rerank.cli.checkpoint import adopt_checkpoint
from lightning_rerank.cli.config import read_config, resolved
from lightning_rerank.cli.config_file import ConfigFile
from lightning_rerank.cli.evaluate import evaluate
from lightning_rerank.cli.evaluation_folders import default_folder
from lightning_rerank.cli.evaluation_upload import log_results
from lightning_rerank.cli.ranks import on_every_rank
from lightning_rerank.cli.run_folder import CHECKPOINT, Stage, find_stage, start_afresh
from lightning_rerank.cli.sweep import SweepJob
from lightning_rerank.data.lists import former_query_key
from lightning_rerank.data.splits import Split, read_training_splits, read_tuning_split
from lightning_rerank.data.store.training_lists import TrainingLists
from lightning_rerank.disk import locked
from lightning_rerank.errors import Interrupted
from lightning_rerank.evaluation.names import MEASURE, METRICS_FILE, VALIDATED
from lightning_rerank.evaluation.testset import TestSet, read_test_set
from lightning_rerank.settings.evaluation import EvaluationSettings
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.settings.scorer import AttentionSettings

if TYPE_CHECKING:
    from lightning_rerank.distributed.world import World

_COLUMNS = "first stage", "reranked", "reranked, from shuffled input"
_LOCK_SECONDS = 5  # A killed run's ranks take a moment to follow it.

log = logging.getLogger(__name__)


def main(config: DictConfig, job: SweepJob | None) -> None:
    if job and OmegaConf.is_interpolation(config, "name"):
        config.name = job.sweep  # The time of day would give a rerun another folder.
    adopt_checkpoint(config)
    settings, loss = read_config(config, RunSettings)
    settings.check_trainable()
    folder = output.choose_folder(settings, Path("outputs", settings.name), job)
    stage = find_stage(folder, settings, resolved(config))
    is_trained = stage is Stage.TRAINED
    testing = _test_settings(settings, folder)
    if is_trained and (not testing or (default_folder(testing) / METRICS_FILE).exists()):
        if not job:
            output.refuse_to_overwrite(folder, [METRICS_FILE], settings)
        log.info(f"Skipping {folder}, which is finished.")
        return
    test = read_test_set(testing) if testing else None
    train, val = _read_splits(settings, test, folder if stage is Stage.INTERRUPTED else None)
    group = folder.parent.absolute().name if job else None
    run = _Run(settings, loss, resolved(config), folder, group, train, val, test)
    try:
        on_every_rank(run, settings.trainer)
    except Interrupted:  # Said here, as any rank may be the first to go.
        log.info(f"To go on, run the command again{run.changes_to_resume()}.")
        raise


def _read_splits(
    settings: RunSettings, test: TestSet | None, unfinished: Path | None
) -> tuple[TrainingLists | None, Split]:
    reading = settings.data, settings.seed, test.lists if test else ()
    if isinstance(settings.scorer, AttentionSettings):
        return None, read_tuning_split(*reading)
    train, val = read_training_splits(*reading)
    if unfinished and (unfinished / CHECKPOINT).exists():
        from lightning_rerank.training.checkpoint_file import read_checkpoint

        facts = read_checkpoint(unfinished / CHECKPOINT).get("facts")
        if facts and facts["data"] != train.fingerprint(val.lists):
            # It may have begun when fewer spellings counted as one query.
            return read_training_splits(*reading, former_query_key)
    return train, val


@dataclass
class _Run:
    """All that a rank needs, as it has no Hydra."""

    settings: RunSettings
    loss: dict[str, Any]
    config: ConfigFile
    folder: Path
    group: str | None
    train: TrainingLists | None
    """None for the attention scorer, which is only tuned."""
    val: Split
    test: TestSet | None

    def __call__(self, world: "World") -> None:
        self._wandb: Any = None
        with ExitStack() as self._open:
            # Ranks that a launcher started may have read different times off the clock.
            self.folder, stage = world.on_first(self._claim)
            if stage is Stage.TRAINED:
                world.on_first(lambda: self._connect(resume=True))
            elif self.train is None:
                self._tune(world)
            else:
                self._train(self.train, world, resume=stage is Stage.INTERRUPTED)
            if self.test and (testing := _test_settings(self.settings, self.folder)):
                gc.collect()  # Frees the model that was trained.
                folder = default_folder(testing)
                metrics = evaluate(testing, self.test, folder, world)
                if self._wandb:
                    log_results(self._wandb, metrics)

    def _claim(self) -> tuple[Path, Stage]:
        """A run that is still going looks like an interrupted one, but for its lock."""
        self._open.enter_context(locked(self.folder, wait_seconds=_LOCK_SECONDS))
        return self.folder, find_stage(self.folder, self.settings, self.config)

    def _connect(self, *, resume: bool) -> None:
        if self.settings.logger.name == "wandb":
            from lightning_rerank.cli.wandb_run import wandb_run

            options = self.settings.logger, self.folder, self.config
            run = wandb_run(*options, group=self.group, resume=resume)
            self._wandb = self._open.enter_context(run)

    def _train(self, train: TrainingLists, world: "World", *, resume: bool) -> None:
        from lightning_rerank.cli.loggers import open_loggers
        from lightning_rerank.cli.objective import build_objective
        from lightning_rerank.training.fit import Training

        folder, checkpoint = self.folder, self.folder / CHECKPOINT

        def check() -> Training:
            objective, settings = build_objective(self.loss, self.settings)
            resume_from = checkpoint if resume else None
            training = Training(settings, train, self.val, objective, world, resume_from)
            training.method.check(self.test.lists if self.test else [], settings.depth)
            return training

        training = world.together(check)
        module = training.load()
        loggers = []

        def begin() -> None:
            self._connect(resume=resume)
            if not resume:
                start_afresh(folder)  # Last, so that a run that cannot start costs nothing.
            self.config.write(folder)
            opened = open_loggers(folder, self._wandb, training.resumed_step)
            loggers.extend(self._open.enter_context(opened))

        world.on_first(begin)
        metrics = training.fit(module, checkpoint, folder, loggers)
        lead = f"The best model, from step {metrics['best_step']}, is"
        world.on_first(lambda: self._finish(metrics, lead))

    def _tune(self, world: "World") -> None:
        from lightning_rerank.training.attention.tuning import Tuning

        def check() -> Tuning:
            tuning = Tuning(self.settings, self.val, world)
            tuning.method.check(self.test.lists if self.test else [], self.settings.depth)
            return tuning

        tuning = world.together(check)
        world.on_first(lambda: self._connect(resume=False))
        tuned = tuning.fit(self.folder)

        def save() -> None:
            start_afresh(self.folder)
            self.config.write(self.folder)
            tuned.save(self.folder)
            if self._wandb:
                self._wandb.summary.update(tuned.metrics)
            self._finish(tuned.metrics, "The chosen settings are in")

        world.on_first(save)

    def changes_to_resume(self) -> str:
        place = [] if self.group or self.settings.output_dir else [f"with output_dir={self.folder}"]
        changes = place + ["without overwrite=true"] * self.settings.overwrite
        return " " + " and ".join(changes) if changes else ""

    def _finish(self, metrics: dict[str, Any], lead: str) -> None:
        model = self.folder / "model"
        if self._wandb and self.settings.logger.upload_model:
            self._wandb.log_artifact(str(model), f"model-{self._wandb.id}", "model")
        output.write_metrics(self.folder, metrics)
        log.info(f"{lead} {model}. Validation:")
        table = Table("", *(Column(name, justify="right") for name in _COLUMNS))
        table.add_row(MEASURE, *(f"{metrics[system][MEASURE]:.4f}" for system in VALIDATED))
        rich.print(table)


def _test_settings(settings: RunSettings, folder: Path) -> EvaluationSettings | None:
    if not settings.data.test:
        return None
    values: dict[str, Any] = asdict(settings) | {"checkpoint": str(folder / "model")}
    return EvaluationSettings(**values)
