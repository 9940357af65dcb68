"""The `train` command."""

import gc
import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace
from omegaconf import DictConfig, OmegaConf

from lightning_rerank.basis import LISTS, Basis
from lightning_rerank.cli.bases import evaluation_basis, training_basis
from lightning_rerank.cli.config import adopt_checkpoint, read_config, resolved
from lightning_rerank.cli.config_file import ConfigFile
from lightning_rerank.cli.evaluate import evaluate
from lightning_rerank.cli.evaluation_folders import default_folder
from lightning_rerank.cli.evaluation_upload import log_results
from lightning_rerank.cli.overrides import SweepJob, choose_folder
from lightning_rerank.cli.process import on_every_rank
from lightning_rerank.cli.run_folder import RunFolder, Stage
from lightning_rerank.data.lists import former_query_key
from lightning_rerank.data.splits import Split, read_training_splits, read_tuning_split
from lightning_rerank.data.store.training_lists import TrainingLists
from lightning_rerank.disk import locked
from lightning_rerank.errors import Interrupted
from lightning_rerank.evaluation.files import METRICS_FILE
from lightning_rerank.evaluation.folder import check_folder, is_finished, refuse_to_overwrite
from lightning_rerank.evaluation.testset import TestSet, read_test_set
from lightning_rerank.settings.evaluation import EvaluationSettings
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.training.run_files import BEST_MODEL

if TYPE_CHECKING:
    from lightning_rerank.distributed.world import World

_LOCK_SECONDS = 5  # A killed run's ranks take a moment to follow it.

log = logging.getLogger(__name__)


def main(config: DictConfig, job: SweepJob | None) -> None:
    if job and OmegaConf.is_interpolation(config, "name"):
        config.name = job.sweep  # The time of day would give a rerun another folder.
    adopt_checkpoint(config)
    settings, loss = read_config(config, RunSettings)
    settings.model.check_trainable(
        settings.optim.name, is_sharded=settings.trainer.strategy == "fsdp"
    )
    path = choose_folder(settings, Path("outputs", settings.name), job)
    folder, testing = RunFolder(path, settings, resolved(config)), _test_settings(settings, path)
    stage = folder.find_stage(Basis())  # The settings alone, before the data takes its time.
    is_complete = stage is Stage.TRAINED and (not testing or is_finished(default_folder(testing)))
    if is_complete and not (job or folder.is_requeued):
        refuse_to_overwrite(path, [METRICS_FILE])
    if testing:
        check_folder(default_folder(testing), replace(testing, overwrite=True))
    test = read_test_set(testing) if testing else None
    train, val = _read_splits(settings, test, None if stage is Stage.NEW else folder.saved_basis())
    if is_complete and folder.find_stage(training_basis(settings, train, val)) is stage:
        if testing and test and (saved := Basis.read(default_folder(testing))):
            evaluation_basis(testing, test, None).require_of(saved, default_folder(testing))
        log.info(f"Skipping {path}, which is finished.")
        return
    group = path.parent.absolute().name if job else None
    run = _Run(settings, loss, resolved(config), path, group, train, val, test)
    try:
        on_every_rank(run, settings.trainer)
    except Interrupted:  # Said here, as any rank may be the first to go.
        log.info(f"To go on, run the command again{run.changes_to_resume()}.")
        raise


def _read_splits(
    settings: RunSettings, test: TestSet | None, earlier: Basis | None
) -> tuple[TrainingLists | None, Split]:
    reading = settings.data, settings.seed, test.lists if test else ()
    if not settings.scorer.trainable:
        return None, read_tuning_split(*reading)
    train, val = read_training_splits(*reading)
    if earlier and (lists := earlier.inputs.get(LISTS)) and lists != train.fingerprint(val.lists):
        # The run may have begun when fewer spellings counted as one query.
        return read_training_splits(*reading, former_query_key)
    return train, val


@dataclass
class _Run:
    """All that a rank needs, as it has no Hydra."""

    settings: RunSettings
    loss: dict[str, Any]
    config: ConfigFile
    path: Path
    group: str | None
    train: TrainingLists | None
    """None for a scorer that is only tuned."""
    val: Split
    test: TestSet | None

    def __call__(self, world: "World") -> None:
        self._wandb: Any = None
        self._basis = world.together(lambda: training_basis(self.settings, self.train, self.val))
        with ExitStack() as self._open:
            # Ranks that a launcher started may have read different times off the clock.
            self.path, stage = world.on_first(self._claim)
            if stage is Stage.TRAINED:
                world.on_first(lambda: self._connect(resume=True))
            elif self.train is None:
                self._tune(world)
            else:
                self._train(self.train, world, resume=stage is Stage.INTERRUPTED)
            if self.test and (testing := _test_settings(self.settings, self.path)):
                gc.collect()  # Frees the model that was trained.
                metrics = evaluate(testing, self.test, default_folder(testing), world)
                if self._wandb:
                    log_results(self._wandb, metrics)

    @property
    def _folder(self) -> RunFolder:
        return RunFolder(self.path, self.settings, self.config)

    def _claim(self) -> tuple[Path, Stage]:
        """A run that is still going looks like an interrupted one, but for its lock."""
        from lightning_rerank.training.checkpoint_file import restore_checkpoint

        self._open.enter_context(locked(self.path, wait_seconds=_LOCK_SECONDS))
        if (stage := self._folder.find_stage(self._basis)) is Stage.INTERRUPTED:
            restore_checkpoint(self._folder.files)
        return self.path, stage

    def _connect(self, *, resume: bool) -> None:
        if self.settings.logger.name == "wandb":
            from lightning_rerank.cli.wandb_run import wandb_run

            options = self.settings.logger, self.path, self.config
            resumed_id = self._folder.wandb_id if resume else None
            run = wandb_run(*options, group=self.group, resumed_id=resumed_id)
            self._wandb = self._open.enter_context(run)
            self._folder.record_wandb_id(self._wandb.id)

    def _train(self, train: TrainingLists, world: "World", *, resume: bool) -> None:
        from lightning_rerank.cli.fit import Training
        from lightning_rerank.cli.loggers import open_loggers

        test = self.test and Split(self.test.lists, self.test.qrels)
        run = self.settings, self.loss, (train, self.val), test, world, self._folder.files
        training = Training(*run, resume=resume)
        loggers = []

        def begin() -> None:
            self._connect(resume=resume)
            # Last, so that a run that cannot start costs nothing.
            self._folder.begin(self._basis, resume=resume)
            opened = open_loggers(self.path, self._wandb, training.resumed_step)
            loggers.extend(self._open.enter_context(opened))

        world.on_first(begin)
        metrics = training.fit(loggers)
        lead = f"The best model, from step {metrics['best_step']}, is"
        world.on_first(lambda: self._finish(metrics, lead))

    def _tune(self, world: "World") -> None:
        from lightning_rerank.training.tuning import Tuning

        def check() -> Tuning:
            tuning = Tuning(self.settings, self.val, world)
            tuning.method.check(self.test.lists if self.test else [], self.settings.depth)
            return tuning

        tuning = world.together(check)
        world.on_first(lambda: self._connect(resume=False))
        tuned = tuning.fit(self.path)

        def save() -> None:
            self._folder.begin(self._basis, resume=False)
            with self._folder.files.adding(BEST_MODEL) as draft:
                tuned.save(draft)
            if self._wandb:
                self._wandb.summary.update(tuned.metrics)
            self._finish(tuned.metrics, "The chosen settings are in")

        world.on_first(save)

    def changes_to_resume(self) -> str:
        place = [] if self.group or self.settings.output_dir else [f"with output_dir={self.path}"]
        changes = place + ["without overwrite=true"] * self.settings.overwrite
        return " " + " and ".join(changes) if changes else ""

    def _finish(self, metrics: dict[str, Any], lead: str) -> None:
        from lightning_rerank.cli.printing import print_training

        self._folder.finish(metrics)
        model = self.path / BEST_MODEL
        if self._wandb and self.settings.logger.upload_model:
            from lightning_rerank.cli.wandb_run import uploading_model

            self._open.enter_context(uploading_model(self._wandb, model))
        log.info(f"{lead} {model}. Validation:")
        print_training(metrics)


def _test_settings(settings: RunSettings, folder: Path) -> EvaluationSettings | None:
    if not settings.data.test:
        return None
    values: dict[str, Any] = asdict(settings) | {"checkpoint": str(folder / BEST_MODEL)}
    return EvaluationSettings(**values)
