"""The keys under `data` and `augmentation`."""

from typing import Annotated, Literal

from msgspec import Meta, field

from lightning_rerank.settings.base import Count, Positive, Settings

DEFAULT_PASSAGE_TOKENS = 128
"""What a chosen limit starts from, and the limit of an unfinished run that records none."""

SplitName = Literal["train", "val", "test"]
Overlap = Literal["drop", "refuse", "allow"]


class DataSettings(Settings):
    train: str | Annotated[list[str], Meta(min_length=1)] | None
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
    weights: list[Positive] | None = None
    topics: str | None = None
    corpus: str | None = None
    columns: dict[str, str | int | None] = field(default_factory=dict)
    overlap: Overlap = "drop"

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
    name: Literal["position_aware", "shuffle", "none"]
    views: Count
