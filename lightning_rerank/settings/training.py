"""The keys under `loss`, `optim`, `trainer` and `logger`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from lightning_rerank.settings.base import (
    Count,
    FrozenSettings,
    NonNegative,
    Positive,
    Precision,
    Settings,
    Share,
)


class IpsSettings(FrozenSettings, frozen=True):
    smoothing: Positive = 10.0
    """Counts that hold the propensities near 1 while evidence is thin."""
    decay: Annotated[float, Meta(gt=0, le=1)] = 0.99
    """Online: what each step keeps of the earlier counts."""
    clip: tuple[Positive, Positive] = (0.2, 5.0)
    """The lowest and the highest pair weight."""
    reference: str | None = None
    """Offline: a run's model folder. None is the starting model."""
    queries: Count = 300
    """Offline: the paper takes 3,000."""
    shuffles: Count = 10
    """Offline: for each query."""


class LossSettings(Settings):
    """The keys under `loss` that the framework reads. The others go to the loss itself."""

    lm_weight: NonNegative = 0.0
    """Of the cross-entropy of the written answer."""
    propensity: str | None = None
    """IPS for any pairwise loss: online, offline, or a saved propensity.json."""
    ips: IpsSettings = IpsSettings()


class OptimSettings(Settings):
    name: Literal["adamw", "adamw_8bit", "paged_adamw", "paged_adamw_8bit"] = "adamw"
    lr: Positive = 5e-4
    weight_decay: NonNegative = 0.0
    betas: tuple[Share, Share] = (0.9, 0.999)
    warmup: Share = 0.05
    """A share of the steps, and one epoch at most in a run of epochs. Cosine decay follows."""
    max_grad_norm: Positive | None = 1.0


class TrainerSettings(Settings):
    accelerator: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    strategy: Literal["auto", "ddp", "fsdp"] = "auto"
    """`auto` is DDP if there are several devices."""
    devices: Count | Literal["auto"] = "auto"
    """On each node. `auto` is the launcher's count, or every visible GPU."""
    num_nodes: Count | Literal["auto"] = "auto"
    precision: Precision | Literal[32] = "auto"
    """`auto` follows the hardware."""
    max_epochs: Count = 1
    max_steps: Count | None = None
    """If set, this is the run's length, however many epochs that takes."""
    log_every_n_steps: Count = 1


class LoggerSettings(Settings):
    name: Literal["csv", "wandb"] = "csv"
    upload_model: bool = False
    """Whether W&B gets the best model, as an artifact."""
    upload_text: bool = False
    """Whether W&B gets evaluation's report, which holds queries and passages."""
    options: dict[str, Any] = field(default_factory=dict)
    """For `wandb.init`."""
