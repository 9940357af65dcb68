"""Typed settings. `conf/` holds the defaults and says what each key does."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, ValidationError, convert

from lightning_rerank.errors import InputError

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Precision = Literal["auto", "32-true", "bf16-mixed", "16-mixed"]
Order = Literal["original", "shuffled", "reversed"]

DEFAULT_PASSAGE_TOKENS = 128


class Settings(Struct, forbid_unknown_fields=True):
    pass


S = TypeVar("S", bound=Settings)


def parse_settings(values: object, kind: type[S]) -> S:
    """Checks plain values against `kind`. The error names the key as users type it."""
    try:
        return convert(values, kind)
    except ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        raise InputError(f"{key.rstrip('`')}: {problem}" if key else problem) from None


class LoraSettings(Settings):
    r: Count
    alpha: Positive
    dropout: Share
    target_modules: str | list[str]


class ModelSettings(Settings):
    name: str
    revision: str | None
    lora: LoraSettings | None
    neftune_alpha: NonNegative
    activation_checkpointing: bool
    fast: bool
    tokens_per_pass: Count | None


class PromptSettings(Settings):
    chat: bool
    system: str | None
    instruction: str
    header: str
    footer: str

    def __post_init__(self) -> None:
        fields = set(re.findall(r"\{(\w+)\}", self.header + self.footer))
        if unknown := fields - {"query", "instruction", "num"}:
            raise ValueError(f"{{{min(unknown)}}} is not {{query}}, {{instruction}} or {{num}}")
        if "query" not in fields:
            raise ValueError("the header or the footer must hold {query}")


class FirstSettings(Settings, tag_field="name", tag="first"):
    letters: Literal["before", "after"]
    prompt: PromptSettings


class SetSettings(Settings, tag_field="name", tag="set"):
    linked: bool
    prompt: PromptSettings

    def __post_init__(self) -> None:
        if not (self.prompt.header and self.prompt.footer):
            raise ValueError("the prompt needs a header for the prefix, and a footer to be read")


ScorerSettings = FirstSettings | SetSettings


class DataSettings(Settings):
    train: str | None
    val: str | None
    test: str | None
    qrels: str | None
    limit: Count | None
    val_limit: Count | None
    list_size: Annotated[int, Meta(ge=2)]
    lists_per_step: Count
    max_passage_tokens: Count | None
    unjudged: Literal["zero", "drop"]
    val_share: Annotated[float, Meta(gt=0, lt=1)]


class AugmentationSettings(Settings):
    name: Literal["position_aware", "shuffle", "none"]
    views: Count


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
    lr: Positive
    weight_decay: NonNegative
    betas: tuple[Share, Share]
    warmup: Share
    max_grad_norm: Positive | None


class TrainerSettings(Settings):
    accelerator: Literal["auto", "cpu", "cuda", "mps"]
    devices: Annotated[int, Meta(ge=1, le=1)]
    precision: Precision | Literal[32]
    max_epochs: Count
    max_steps: Count | None
    log_every_n_steps: Count


class ScheduleSettings(Settings):
    name: Literal["auto", "window", "single"] = "auto"
    window: Annotated[int, Meta(ge=2)] = 20
    step: Count | None = None
    settle: Count = 10

    def __post_init__(self) -> None:
        if self.step is not None and self.step >= self.window:
            raise ValueError(f"step={self.step} must be less than window={self.window}")


class LoggerSettings(Settings):
    name: Literal["csv", "wandb"]
    options: dict[str, Any] = {}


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


class EvaluationSettings(RunSettings):
    checkpoint: str | None
    run: str | None
    order: Order
    metrics: Annotated[list[str], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if self.run and (self.checkpoint or self.order != "original"):
            raise ValueError(
                "run= scores a finished ranking, so checkpoint= and order= do not apply"
            )
