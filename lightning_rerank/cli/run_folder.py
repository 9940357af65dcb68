"""A training run's folder. Nothing in it is replaced unless a training run wrote it."""

import shutil
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from lightning_rerank.cli.output import METRICS_FILE, refuse_to_overwrite
from lightning_rerank.errors import InputError
from lightning_rerank.settings.run import RunSettings

_CONFIG_FILE = "config.yaml"
_HEADING = b"# The settings of a lightning-rerank training run.\n"
_RESULTS = (METRICS_FILE, "model", "checkpoints")


def is_run_folder(folder: Path) -> bool:
    config = folder / _CONFIG_FILE
    return config.is_file() and config.read_bytes().startswith(_HEADING)


def check_run_folder(folder: Path, settings: RunSettings) -> None:
    taken = [name for name in (*_RESULTS, _CONFIG_FILE) if (folder / name).exists()]
    if taken and not is_run_folder(folder):
        raise InputError(f"{folder / taken[0]} is not from a training run: set another output_dir=")
    refuse_to_overwrite(folder, _RESULTS, settings)
    base = Path(settings.model.name).expanduser().resolve()
    if any(base.is_relative_to(folder.resolve() / name) for name in _RESULTS):
        raise InputError(f"This run starts from {base}, so it needs another output_dir=")


def start_afresh(folder: Path, config: DictConfig) -> None:
    """Deletes an earlier run, with the evaluations of its model."""
    if any((folder / name).exists() for name in _RESULTS):
        (folder / METRICS_FILE).unlink(missing_ok=True)
        for name in ("model", "checkpoints", "eval"):
            shutil.rmtree(folder / name, ignore_errors=True)
    (folder / _CONFIG_FILE).write_bytes(_HEADING + OmegaConf.to_yaml(config, resolve=True).encode())
