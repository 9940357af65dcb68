"""A whole run's settings."""

import os
from typing import Annotated, Any

from msgspec import Meta, field

from lightning_rerank.settings.base import Count, Settings
from lightning_rerank.settings.data import AugmentationSettings, DataSettings
from lightning_rerank.settings.model import ModelSettings
from lightning_rerank.settings.schedule import ScheduleSettings
from lightning_rerank.settings.training import (
    LoggerSettings,
    LossSettings,
    OptimSettings,
    TrainerSettings,
)

# These name a run or fit it to a machine, and change only its rounding and random draws. A resumed
# run may change them, a sweep keeps its folder, and `compare` sees no difference.
PLACEMENT_KEYS = (
    *("name", "output_dir", "overwrite", "logger", "loggers", "trainer.log_every_n_steps"),
    *("trainer.accelerator", "trainer.strategy", "trainer.devices", "trainer.num_nodes"),
    *("checkpoint_every", "model.tokens_per_pass", "model.activation_checkpointing"),
)


class RunSettings(Settings):
    """What training and evaluation share, so that an experiment file serves both."""

    name: str = ""
    output_dir: str | None = None
    """None is `outputs/<name>`."""
    overwrite: bool = False
    """True replaces a run that is already there. False resumes an unfinished one."""
    checkpoint: str | None = None
    """A run's model folder, to train on from or to evaluate. None is the base model."""
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    depth: Count = 100
    """The candidates that are reranked for each query, in validation and evaluation."""
    monitor: str = "nDCG@10"
    """The validation measure that picks the best model."""
    validate_every: Count | None = None
    """In steps. None is each epoch, but ten times a run at most."""
    patience: Count | None = None
    """Stop after this many validations with no better score."""
    checkpoint_every: Count | Annotated[str, Meta(pattern=r"^\d+(\.\d+)?[smh]$")] = "10m"
    """Steps, or a duration: 30s, 10m, 2h."""
    callbacks: dict[str, dict[str, Any]] = field(default_factory=dict)
    """More of Lightning's, or your own, each with its `_target_` and its arguments."""
    loggers: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The same, for loggers beside `logger`."""
    model: ModelSettings = field(default_factory=ModelSettings)
    scorer: Any = None
    """A `Scorer`."""
    data: DataSettings = field(default_factory=DataSettings)
    augmentation: AugmentationSettings = field(default_factory=AugmentationSettings)
    loss: LossSettings = field(default_factory=LossSettings)
    optim: OptimSettings = field(default_factory=OptimSettings)
    trainer: TrainerSettings = field(default_factory=TrainerSettings)
    schedule: ScheduleSettings = field(default_factory=ScheduleSettings)
    logger: LoggerSettings = field(default_factory=LoggerSettings)
    sources: dict[str, str] = field(default_factory=dict)
    """A digest of the user's code behind each `_target_`, by key. It is no key itself."""


DEFAULTS = RunSettings()


def choose_seed(seed: int | None) -> int:
    """None is the one that Lightning's `seed_everything` was given, if it was called."""
    return int(os.environ.get("PL_GLOBAL_SEED", DEFAULTS.seed)) if seed is None else seed
