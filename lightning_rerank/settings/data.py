"""The keys under `data` and `augmentation`."""

from typing import Annotated, Literal

from msgspec import Meta

from lightning_rerank.settings.base import Count, Settings

DEFAULT_PASSAGE_TOKENS = 128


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
