"""A whole run's settings."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from lightning_rerank.settings.base import Count, Settings
from lightning_rerank.settings.data import AugmentationSettings, DataSettings
from lightning_rerank.settings.model import ModelSettings
from lightning_rerank.settings.schedule import ScheduleSettings
from lightning_rerank.settings.scorer import ScorerSettings
from lightning_rerank.settings.training import (
    LoggerSettings,
    LossSettings,
    OptimSettings,
    TrainerSettings,
)


class RunSettings(Settings):
    """What training and evaluation share, so that an experiment file serves both."""

    name: str
    output_dir: str | None
    overwrite: bool
    seed: Annotated[int, Meta(ge=0, lt=2**32)]
    depth: Count
    validate_every: Count | None
    checkpoint_every: Count | Annotated[str, Meta(pattern=r"^\d+(\.\d+)?[smh]$")]
    model: ModelSettings
    scorer: ScorerSettings
    data: DataSettings
    augmentation: AugmentationSettings
    loss: LossSettings
    optim: OptimSettings
    trainer: TrainerSettings
    schedule: ScheduleSettings
    logger: LoggerSettings

    @property
    def checkpoint_interval(self) -> int | timedelta:
        if isinstance(self.checkpoint_every, int):
            return self.checkpoint_every
        unit = {"s": "seconds", "m": "minutes", "h": "hours"}[self.checkpoint_every[-1]]
        return timedelta(**{unit: float(self.checkpoint_every[:-1])})
