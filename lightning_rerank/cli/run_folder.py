"""A training run's folder: how far the run in it has got, and which of its files are the run's."""

import os
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any

from lightning_rerank.basis import BASE_ON_THE_HUB, BASIS_FILE, FINAL_MODEL, LISTS, Basis
from lightning_rerank.cli.config import usual_values
from lightning_rerank.cli.config_file import CONFIG_FILE, ConfigFile, is_run_folder
from lightning_rerank.comparison.differences import flatten
from lightning_rerank.disk import Ledger
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.files import METRICS_FILE, PER_QUERY_FILE, VALIDATION_RUN_FILE
from lightning_rerank.evaluation.folder import remove_evaluations, write_metrics
from lightning_rerank.model.files import model_files, model_version
from lightning_rerank.settings.run import PLACEMENT_KEYS, RunSettings
from lightning_rerank.training.run_files import (
    BEST_FILE,
    BEST_MODEL,
    CHECKPOINT,
    LAST_MODEL,
    LOG_FILE,
    PREVIOUS_CHECKPOINT,
    PROPENSITY_FILE,
    RunFiles,
)

WANDB_ID_FILE = "wandb/id"

_CHECKPOINTS = CHECKPOINT, PREVIOUS_CHECKPOINT
_ALWAYS_WRITTEN = (
    *(CONFIG_FILE, BASIS_FILE, METRICS_FILE, PER_QUERY_FILE, VALIDATION_RUN_FILE),
    *(*_CHECKPOINTS, BEST_FILE, LOG_FILE),
)
_JOB = "the scheduler's job"


class Stage(Enum):
    NEW = auto()
    INTERRUPTED = auto()
    TRAINED = auto()


class RunFolder:
    """The folder in which a run with these settings is to be trained."""

    def __init__(self, path: Path, settings: RunSettings, config: ConfigFile) -> None:
        self.path = path
        self.files = RunFiles(Ledger(path, "train", _recognise, by_content=False))
        self._settings = settings
        self._config = config

    def find_stage(self, basis: Basis) -> Stage:
        """How far this very run has got. Refuses a folder that holds anything else."""
        self._check_names()
        if self._settings.overwrite and self.is_requeued:
            with suppress(InputError):  # The job's script may have put another run here.
                return self._stage(basis)
        return Stage.NEW if self._settings.overwrite else self._stage(basis)

    @property
    def is_requeued(self) -> bool:
        """Whether a scheduler has started the job again that began the run in this folder."""
        job, restarts = _scheduled_job()
        return restarts > 0 and (Basis.read(self.path) or Basis()).settings.get(_JOB) == job

    def saved_basis(self) -> Basis:
        """A run that recorded none still has its lists' fingerprint in its checkpoint."""
        if saved := Basis.read(self.path):
            return saved
        from lightning_rerank.training.checkpoint_file import read_checkpoint  # It imports torch.

        with suppress(InputError, KeyError):
            return Basis(inputs={LISTS: read_checkpoint(self.path / CHECKPOINT)["facts"]["data"]})
        return Basis()

    def begin(self, basis: Basis, *, resume: bool) -> None:
        """Unless it resumes, it deletes an earlier run, with the evaluations of its model."""
        ledger = self.files.ledger
        if not resume and is_run_folder(self.path):
            remove_evaluations(self.path)
            # With these gone, what a killed deletion leaves is never taken for a run to resume.
            names = [PREVIOUS_CHECKPOINT, CHECKPOINT, METRICS_FILE, *ledger.files()]
            ledger.remove(name for name in names if name not in (CONFIG_FILE, WANDB_ID_FILE))
        with self.files.adding() as draft:
            self._config.write(draft)
            earlier = Basis.read(self.path) or Basis()
            (basis | earlier | Basis({_JOB: _scheduled_job()[0]})).write(draft)
        if self._settings.scorer.trainable:
            ledger.claim([LOG_FILE])

    def finish(self, metrics: dict[str, Any]) -> None:
        final = Basis(inputs={FINAL_MODEL: model_version(self.path / BEST_MODEL)})
        with self.files.adding() as draft:
            (self.saved_basis() | final).write(draft)
            write_metrics(draft, metrics)

    @property
    def wandb_id(self) -> str | None:
        file = self.path / WANDB_ID_FILE
        return file.read_text().strip() if file.exists() else None

    def record_wandb_id(self, run_id: str) -> None:
        with self.files.adding() as draft:
            (draft / WANDB_ID_FILE).parent.mkdir()
            (draft / WANDB_ID_FILE).write_text(run_id)

    def _stage(self, basis: Basis) -> Stage:
        can_resume = any((self.path / name).exists() for name in _CHECKPOINTS)
        has_learned = self.files.has_best and (self.files.read_best() or {}).get("step") != 0
        if not (is_trained(self.path) or can_resume or has_learned):
            return Stage.NEW
        if not is_trained(self.path):  # It goes on with the commit that it began with.
            basis = Basis(inputs={k: v for k, v in basis.inputs.items() if k != BASE_ON_THE_HUB})
        self._require_unchanged(basis)
        if is_trained(self.path):
            return Stage.TRAINED
        if not can_resume:
            raise InputError(
                f"{self.path} already holds a run, with no checkpoint to resume it from. "
                "Choose another output_dir=, or replace it with overwrite=true."
            )
        return Stage.INTERRUPTED

    def _require_unchanged(self, basis: Basis) -> None:
        try:
            saved = ConfigFile.read(self.path)
        except (InputError, FileNotFoundError) as error:
            raise InputError(f"{self.path} holds a run with unknown settings: {error}") from None
        old, new = (flatten(each.values, skip=PLACEMENT_KEYS) for each in (saved, self._config))
        # A key that a later release added is no change, while it has its default.
        usual = flatten(usual_values(self._config.values), skip=())
        keys = {*old, *(key for key in new if new[key] != usual.get(key, "null"))}
        wanted = basis | Basis({key: new.get(key, "unset") for key in keys})
        recorded = basis | self.saved_basis() if basis.inputs else basis
        wanted.require_of(recorded | Basis(old), self.path)

    def _check_names(self) -> None:
        settings, names = self._settings, list(_ALWAYS_WRITTEN)
        for start in filter(None, (settings.model.name, settings.checkpoint)):
            self._refuse_inside(start, "starts from")
        if settings.loss.ips.reference:
            self._refuse_inside(settings.loss.ips.reference, "reads")
        if (file := settings.loss.propensity) and settings.overwrite:
            self._refuse_inside(file, "reads")
        names += [PROPENSITY_FILE] * (settings.loss.propensity == "offline")
        names += [WANDB_ID_FILE] * (settings.logger.name == "wandb")
        if settings.overwrite or not is_run_folder(self.path):
            names += _model_names(self.path)
        self.files.ledger.check(names)

    def _refuse_inside(self, source: str, verb: str) -> None:
        path, own = Path(source).expanduser().resolve(), self.files.ledger.files()
        places = (BEST_MODEL, LAST_MODEL, *own)
        if any(path == (self.path / name).resolve() for name in places):
            raise InputError(f"This run {verb} {path}, so it needs another output_dir=")


def is_validation_run(file: str | None) -> bool:
    """Whether this is the TREC run that a training run saved with its best model."""
    path = Path(file or "").expanduser()
    return path.name == VALIDATION_RUN_FILE and is_run_folder(path.parent)


def is_trained(folder: Path) -> bool:
    return (folder / METRICS_FILE).exists()


def _scheduled_job() -> tuple[str, int]:
    """SLURM's and torchrun's names for this job, and how often they have started it again."""
    job = os.environ.get("SLURM_JOB_ID") or os.environ.get("TORCHELASTIC_RUN_ID", "")
    counts = "SLURM_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT"
    return job, sum(int(os.environ.get(name) or 0) for name in counts)


def _model_names(folder: Path) -> list[str]:
    models = BEST_MODEL, LAST_MODEL
    return [f"{model}/{file.name}" for model in models for file in model_files(folder / model)]


def _recognise(folder: Path) -> list[str]:
    """The files of a run that has no ledger, as far as its settings imply them."""
    if not is_run_folder(folder):
        return []
    names, keys = [*_ALWAYS_WRITTEN, WANDB_ID_FILE], {}
    with suppress(InputError):
        keys = flatten(ConfigFile.read(folder).values)
    names += [PROPENSITY_FILE] * (keys.get("loss.propensity") == "offline")
    # Whole weights or a config beside an adapter are the user's.
    has_adapter = (folder / BEST_MODEL / "adapter_config.json").exists()
    whole = ("model", "config", "generation_config", "pytorch_model") if has_adapter else ()
    return names + [name for name in _model_names(folder) if not Path(name).name.startswith(whole)]
