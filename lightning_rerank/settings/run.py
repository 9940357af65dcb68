"""A whole run's settings."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta

from lightning_rerank.errors import InputError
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

# These name a run or fit it to a machine, and change only its rounding and random draws. A resumed
# run may change them, a sweep keeps its folder, and `compare` sees no difference.
PLACEMENT_KEYS = (
    *("name", "output_dir", "overwrite", "logger", "trainer.log_every_n_steps"),
    *("trainer.accelerator", "trainer.strategy", "trainer.devices", "trainer.num_nodes"),
    *("checkpoint_every", "model.tokens_per_pass", "model.activation_checkpointing"),
)


class RunSettings(Settings):
    """What training and evaluation share, so that an experiment file serves both."""

    name: str
    output_dir: str | None
    overwrite: bool
    checkpoint: str | None
    seed: Annotated[int, Meta(ge=0, lt=2**32)]
    depth: Count
    validate_every: Count | None
    patience: Count | None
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

    def check_trainable(self) -> None:
        """Refuses the combinations that cannot work."""
        model, is_sharded = self.model, self.trainer.strategy == "fsdp"
        if model.quantization and model.lora is None:
            raise InputError("model.quantization freezes the weights, so it needs model.lora")
        if is_sharded and model.quantization:
            raise InputError("trainer=fsdp cannot shard model.quantization: use trainer=ddp")
        if is_sharded and self.optim.name != "adamw":
            raise InputError(f"trainer=fsdp cannot shard optim.name={self.optim.name}: use adamw")

    @property
    def checkpoint_interval(self) -> int | timedelta:
        if isinstance(self.checkpoint_every, int):
            return self.checkpoint_every
        unit = {"s": "seconds", "m": "minutes", "h": "hours"}[self.checkpoint_every[-1]]
        return timedelta(**{unit: float(self.checkpoint_every[:-1])})
