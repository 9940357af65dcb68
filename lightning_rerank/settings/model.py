"""The keys under `model`."""

from typing import Literal

from lightning_rerank.settings.base import Count, NonNegative, Positive, Settings, Share

Quantization = Literal["nf4", "int8"]


class LoraSettings(Settings):
    r: Count
    alpha: Positive
    dropout: Share
    target_modules: str | list[str]


class ModelSettings(Settings):
    name: str
    revision: str | None
    quantization: Quantization | None
    lora: LoraSettings | None
    neftune_alpha: NonNegative
    activation_checkpointing: bool
    fast: bool
    tokens_per_pass: Count | None
