"""The keys under `loss`, `optim`, `trainer` and `logger`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from lightning_rerank.settings.base import Count, NonNegative, Positive, Precision, Settings, Share


class IpsSettings(Settings):
    smoothing: Positive
    decay: Annotated[float, Meta(gt=0, le=1)]
    clip: tuple[Positive, Positive]
    reference: str | None
    queries: Count
    shuffles: Count


class LossSettings(Settings):
    """The keys under `loss` that the framework reads. The others go to the loss itself."""

    lm_weight: NonNegative
    propensity: str | None
    ips: IpsSettings


class OptimSettings(Settings):
    name: Literal["adamw", "adamw_8bit", "paged_adamw", "paged_adamw_8bit"]
    lr: Positive
    weight_decay: NonNegative
    betas: tuple[Share, Share]
    warmup: Share
    max_grad_norm: Positive | None


class TrainerSettings(Settings):
    accelerator: Literal["auto", "cpu", "cuda", "mps"]
    strategy: Literal["auto", "ddp", "fsdp"]
    devices: Count | Literal["auto"]
    num_nodes: Count | Literal["auto"]
    precision: Precision | Literal[32]
    max_epochs: Count
    max_steps: Count | None
    log_every_n_steps: Count


class LoggerSettings(Settings):
    name: Literal["csv", "wandb"]
    upload_model: bool = False
    upload_text: bool = False
    options: dict[str, Any] = field(default_factory=dict)
