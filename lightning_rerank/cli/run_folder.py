"""A training run's folder. Nothing in it is replaced unless a training run wrote it."""

import shutil
from enum import Enum, auto
from pathlib import Path

from lightning_rerank.cli.config_file import CONFIG_FILE, ConfigFile, is_run_folder
from lightning_rerank.cli.output import refuse_to_overwrite
from lightning_rerank.comparison.differences import flatten
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.names import (
    EVALUATIONS,
    METRICS_FILE,
    VALIDATION_RUN_FILE,
)
from lightning_rerank.settings.run import PLACEMENT_KEYS, RunSettings

CHECKPOINT = Path("checkpoints", "last.ckpt")

_RESULTS = (METRICS_FILE, "model", "checkpoints")


class Stage(Enum):
    NEW = auto()
    INTERRUPTED = auto()
    TRAINED = auto()


def is_validation_run(file: str | None) -> bool:
    """Whether this is the TREC run that a training run saved with its best model."""
    path = Path(file or "").expanduser()
    return path.name == VALIDATION_RUN_FILE and is_run_folder(path.parent)


def is_trained(folder: Path) -> bool:
    return (folder / METRICS_FILE).exists()


def find_stage(folder: Path, settings: RunSettings, config: ConfigFile) -> Stage:
    """How far this very run has got. Refuses a folder that holds anything else."""
    taken = [name for name in (*_RESULTS, CONFIG_FILE) if (folder / name).exists()]
    if taken and not is_run_folder(folder):
        raise InputError(f"{folder / taken[0]} is not from a training run: set another output_dir=")
    for start in filter(None, (settings.model.name, settings.checkpoint)):
        base = Path(start).expanduser().resolve()
        if any(base.is_relative_to(folder.resolve() / name) for name in _RESULTS):
            raise InputError(f"This run starts from {base}, so it needs another output_dir=")
    kept = (METRICS_FILE, "model", CHECKPOINT)
    if settings.overwrite or not any((folder / name).exists() for name in kept):
        return Stage.NEW
    try:
        changes = _changes(ConfigFile.read(folder), config)
    except InputError as error:
        raise InputError(f"{folder} holds a run, but we {error}") from None
    if changes:
        raise InputError(
            f"{folder} already holds a run with other settings: {'; '.join(changes)}. "
            "Choose another output_dir=, or replace it with overwrite=true."
        )
    if is_trained(folder):
        return Stage.TRAINED
    if not (folder / CHECKPOINT).exists():
        refuse_to_overwrite(folder, _RESULTS, settings)
    return Stage.INTERRUPTED


def start_afresh(folder: Path) -> None:
    """Deletes an earlier run, with the evaluations of its model."""
    if any((folder / name).exists() for name in _RESULTS):
        # Without its checkpoint, what a killed deletion leaves is never taken for a run to resume.
        for name in (CHECKPOINT, METRICS_FILE):
            (folder / name).unlink(missing_ok=True)
        for name in ("model", "checkpoints", EVALUATIONS):
            shutil.rmtree(folder / name, ignore_errors=True)


def _changes(saved: ConfigFile, wanted: ConfigFile) -> list[str]:
    old, new = (flatten(each.values, skip=PLACEMENT_KEYS) for each in (saved, wanted))
    # A key that a later release added is no change. Only under `loss` can a user add keys.
    keys = {*old, *(key for key in new if key.startswith("loss."))}
    return [
        f"{key} was {old.get(key, 'unset')}, not {new.get(key, 'unset')}"
        for key in sorted(keys)
        if old.get(key) != new.get(key)
    ]
