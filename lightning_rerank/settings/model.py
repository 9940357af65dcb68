"""The keys under `model`."""

from typing import Annotated, Literal

from msgspec import Meta

from lightning_rerank.errors import InputError
from lightning_rerank.settings.base import (
    Count,
    FrozenSettings,
    NonNegative,
    Positive,
    Settings,
    Share,
)

Quantization = Literal["nf4", "int8"]
Head = tuple[Annotated[int, Meta(ge=0)], Annotated[int, Meta(ge=0)]]
"""A layer, and one of its heads."""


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
