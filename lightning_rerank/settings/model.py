"""The keys under `model`."""

from lightning_rerank.settings.base import Count, NonNegative, Positive, Settings, Share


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
