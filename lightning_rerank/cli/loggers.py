"""`logger=csv` and `logger=wandb`."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger
from omegaconf import DictConfig, OmegaConf

from lightning_rerank.errors import InputError
from lightning_rerank.settings.training import LoggerSettings


@contextmanager
def open_logger(settings: LoggerSettings, folder: Path, config: DictConfig) -> Iterator[Logger]:
    _quieten_lightning()
    if settings.name == "csv":
        yield CSVLogger(folder, name="logs", version="", flush_logs_every_n_steps=10)
        return

    import wandb

    values: Any = OmegaConf.to_container(config, resolve=True)
    options: dict[str, Any] = {"name": folder.name, **settings.options}
    try:
        run = wandb.init(dir=folder, config=values, **options)
    except wandb.Error as error:
        raise InputError(
            f"logger=wandb: {error} To log without an account, set logger.options.mode=offline."
        ) from error
    with run:  # Finishes the run with its exit code, so that a failure shows as one.
        yield WandbLogger(experiment=run)


def _quieten_lightning() -> None:
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    # A step's lists are ready in a millisecond, so workers would not help.
    warnings.filterwarnings("ignore", ".*does not have many workers")
    warnings.filterwarnings("ignore", "Experiment logs directory")  # The user asked to overwrite.
    warnings.filterwarnings("ignore", r".*isinstance\(treespec, LeafSpec\)")
