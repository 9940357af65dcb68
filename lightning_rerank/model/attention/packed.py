"""Which models can be packed, and which kernel serves a pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, PretrainedConfig

from lightning_rerank.model.attention.blocks import BlockAttention
from lightning_rerank.model.attention.sequences import SequenceAttention
from lightning_rerank.prompt.batch import Batch

PACKED = "lightning_rerank_packed"

Kernel = Callable[[Batch, torch.device], Callable[..., Tensor]]

# Their tokens meet only in plain softmax attention. Each is tested against its own forward pass.
PACKABLE = frozenset(
    {
        "gemma",
        "gemma3_text",
        "gpt2",
        "granite",
        "llama",
        "mistral",
        "olmo2",
        "qwen2",
        "qwen3",
        "smollm3",
    }
)


def packed_reach(config: PretrainedConfig) -> float:
    """The longest prompt for which our kernels compute what the model's own would."""
    unusual = ("attn_logit_softcapping", "use_bidirectional_attention", "reorder_and_upcast_attn")
    if config.model_type not in PACKABLE or any(getattr(config, key, None) for key in unusual):
        return 0
    return getattr(config, "sliding_window", None) or float("inf")


@dataclass
class Packing:
    """Worked out once for a pass, and handed to each layer as a keyword argument."""

    kernel: Callable[..., Tensor]
    rows: Tensor

    @classmethod
    def of(cls, batch: Batch, device: torch.device, kernel: Kernel | None = None) -> "Packing":
        has_blocks = any(segment.prefix for segment in batch.segments)
        kernel = kernel or (BlockAttention if has_blocks else SequenceAttention)
        return cls(kernel(batch, device), batch.rows.to(device))


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packing: Packing,
    scaling: float,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[Tensor, None]:
    """Takes [1, heads, tokens, width], and returns [1, tokens, heads, width]."""
    # Under autocast, rotary embeddings can leave queries and keys in fp32.
    query, key, value = (each[0].to(value.dtype) for each in (query, key, value))
    is_last = module.layer_idx == module.config.num_hidden_layers - 1
    return packing.kernel(query, key, value, scaling, dropout, is_last)[None], None


def shorten_last_layer(layer: nn.Module) -> None:
    """Runs the last layer's MLP only on the rows that are read, as nothing else follows it."""
    state: dict[str, Any] = {}

    def note_packing(_: nn.Module, __: Any, keywords: dict[str, Any]) -> None:
        state["packing"] = keywords.get("packing")

    def gather(_: nn.Module, inputs: tuple[Tensor]) -> Tensor | None:
        state["shape"] = inputs[0].shape
        return inputs[0][:, state["packing"].rows] if state["packing"] else None

    def scatter(_: nn.Module, __: Any, output: Tensor) -> Tensor | None:
        if packing := state.pop("packing"):
            return output.new_zeros(state["shape"]).index_copy(1, packing.rows, output)
        return None

    attention = layer.get_submodule("self_attn" if hasattr(layer, "self_attn") else "attn")
    attention.register_forward_pre_hook(note_packing, with_kwargs=True)
    layer.get_submodule("mlp").register_forward_pre_hook(gather)
    layer.get_submodule("mlp").register_forward_hook(scatter)


# No mask function is registered under this name, so transformers builds no mask.
AttentionInterface.register(PACKED, _attend)
