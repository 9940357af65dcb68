"""A run's settings. Each field is a key, with its default and its meaning."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, field, to_builtins
from msgspec.structs import replace

from lightning_rerank.errors import InputError
from lightning_rerank.plugins import Plugin
from lightning_rerank.settings.base import (
    Count,
    FrozenSettings,
    NonNegative,
    Positive,
    Precision,
    Settings,
    Share,
    parse_settings,
)

DEFAULT_PASSAGE_TOKENS = 128
"""What a chosen limit starts from, and the limit of an unfinished run that records none."""

SplitName = Literal["train", "val", "test"]
Overlap = Literal["drop", "refuse", "allow"]

Quantization = Literal["nf4", "int8"]
Head = tuple[Annotated[int, Meta(ge=0)], Annotated[int, Meta(ge=0)]]
"""A layer, and one of its heads."""

Aggregate = Literal["kemeny", "borda", "rrf", "mean"]
Sort = Literal["heap", "bubble", "tournament"]
_Width = Annotated[int, Meta(ge=2)]

# These name a run or fit it to a machine, and change only its rounding and random draws. A resumed
# run may change them, a sweep keeps its folder, and `compare` sees no difference.
PLACEMENT_KEYS = (
    *("name", "output_dir", "overwrite", "logger", "loggers", "trainer.log_every_n_steps"),
    *("trainer.accelerator", "trainer.strategy", "trainer.devices", "trainer.num_nodes"),
    *("checkpoint_every", "model.tokens_per_pass", "model.activation_checkpointing"),
)


class DataSettings(Settings):
    train: str | Annotated[list[str], Meta(min_length=1)] | None = None
    """A file in any format, or several. None is the embedded data."""
    weights: list[Positive] | None = None
    """Each training file's share of an epoch, such as [3, 1]. None is by their sizes."""
    val: str | None = None
    """None holds out `val_share` of the training queries, 500 at most."""
    test: str | None = None
    """If set, `train` ends by evaluating its best model on this file."""
    qrels: str | None = None
    """Labels for any of the three. They replace the lists' own."""
    topics: str | None = None
    """The queries of a TREC run."""
    corpus: str | None = None
    """The passages of a TREC run, or a BEIR folder, which brings topics and qrels too."""
    columns: dict[str, str | int | None] = field(default_factory=dict)
    """A file's own name, or number, for each role that has an unusual one."""
    overlap: Overlap = "drop"
    """What becomes of validation and test queries that training has too."""
    limit: Count | None = None
    """Only the first N queries of each file."""
    val_limit: Count | None = None
    """Only the first N validation queries, as each is ranked twice."""
    val_share: Annotated[float, Meta(gt=0, lt=1)] = 0.1
    list_size: Annotated[int, Meta(ge=2)] = 20
    """A longer list gives a fresh sub-list each epoch."""
    lists_per_step: Count = 4
    """Over all devices."""
    max_passage_tokens: Count | None = None
    """None is the checkpoint's, or is chosen from the data and the model's context."""
    unjudged: Literal["zero", "drop"] = "zero"
    """Whether a candidate with no label is trained as grade 0, or left out."""

    def __post_init__(self) -> None:
        # Evaluation clears `train`, and has no use for the weights.
        if (
            self.train
            and self.weights is not None
            and len(self.weights) != len(self.training_files)
        ):
            raise ValueError("data.weights needs one weight for each file in data.train")

    @property
    def training_files(self) -> list[str]:
        return [self.train] if isinstance(self.train, str) else self.train or []


class AugmentationSettings(Settings):
    name: Literal["position_aware", "shuffle", "none"] = "position_aware"
    views: Count = 1
    """The times that each list is seen in an epoch."""
    custom: Any = None
    """A `Plugin`, which takes the place of `name`."""


class LoraSettings(FrozenSettings, frozen=True):
    r: Count = 16
    alpha: Positive = 32
    dropout: Share = 0.0
    target_modules: str | list[str] = "all-linear"


class ModelSettings(Settings):
    name: str = ""
    """A causal LM's hub name or folder."""
    revision: str | None = None
    """None is the hub's main. The commit is recorded with the trained model."""
    quantization: Quantization | None = None
    """Shrinks the frozen weights (QLoRA)."""
    lora: LoraSettings | None = LoraSettings()
    """None fine-tunes all the weights. Lower the learning rate to about 1e-5."""
    neftune_alpha: NonNegative = 0.0
    """Noise on the embeddings in training. The FIRST paper uses 5."""
    activation_checkpointing: bool = False
    """True takes the least memory, and is slower."""
    fast: bool = True
    """False runs padded batches through the model's own attention."""
    tokens_per_pass: Count | None = None
    """Trades memory for speed. None is 1024 on a CPU, and what fits on CUDA."""

    def check_trainable(self, optimizer: str, *, is_sharded: bool) -> None:
        """Refuses the combinations that cannot work."""
        if self.quantization and self.lora is None:
            raise InputError("model.quantization freezes the weights, so it needs model.lora")
        if is_sharded and self.quantization:
            raise InputError("trainer=fsdp cannot shard model.quantization: use trainer=ddp")
        if is_sharded and optimizer != "adamw":
            raise InputError(f"trainer=fsdp cannot shard optim.name={optimizer}: use adamw")


class ScheduleSettings(Settings):
    name: Literal["auto", "window", "single", "tournament", "pairwise"] = "auto"
    """`auto` is one pass for an order-free scorer, and else a window no wider than training's."""
    window: _Width = 20
    step: Count | None = None
    """None is half the window."""
    settle: Count = 10
    """Go on until this many top ranks are in place."""
    group: _Width | None = None
    """A tournament's. None is `window`, but no wider than the lists of training."""
    sorts: Annotated[tuple[Sort, ...], Meta(min_length=1)] = ("heap", "bubble")
    """For `pairwise`. Several are fused by Borda count."""
    shuffles: Annotated[int, Meta(ge=0)] = 0
    """Self-consistency: rank this many shuffles and aggregate them. 0 ranks the input order."""
    aggregate: Aggregate = "kemeny"
    max_passages: Count = 1
    """Split a long document into this many at most, and rank it by its best. 1 cuts it."""
    custom: Any = None
    """A `Plugin`, which takes the place of `name`."""

    def __post_init__(self) -> None:
        if self.step is not None and self.step >= self.window:
            raise ValueError(f"step={self.step} must be less than window={self.window}")

    @classmethod
    def of(cls, schedule: Any, **keys: Any) -> Self:
        """From a name, a mapping of keys, or a `Schedule`."""
        if isinstance(schedule, cls):
            return replace(schedule, **keys)
        if isinstance(schedule, Mapping):
            if "_target_" in schedule:
                raise Plugin.missing("schedule", schedule["_target_"])
            return parse_settings({**schedule, **keys}, cls)
        given = {"name": schedule} if isinstance(schedule, str) else {"custom": Plugin.of(schedule)}
        return parse_settings(given | keys, cls)

    def describe(self) -> dict[str, Any]:
        keys = to_builtins(replace(self, custom=None))
        del keys["custom"]
        return keys | (self.custom.description if self.custom else {})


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
