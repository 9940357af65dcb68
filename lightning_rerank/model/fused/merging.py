"""Folding LoRA into the weights, for inference."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from lightning_rerank.model.fused.frozen import FrozenLinear
from lightning_rerank.model.fused.linear import ADAPTER, FusedLoraLinear

_LEAST_RETAINED = 0.98


def frozen_linears(
    parent: nn.Module, dtype: torch.dtype
) -> Iterator[tuple[nn.Module, str, FrozenLinear]]:
    """The linear maps below `parent` that can be frozen: whose child each is, and its stand-in."""
    for name in [name for name, _ in parent.named_children()]:
        child: Any = parent.get_submodule(name)
        if isinstance(child, FusedLoraLinear):
            if (weight := _merged_weight(child, dtype)) is not None:
                yield parent, name, FrozenLinear(weight, child.bias)
        elif type(child) is nn.Linear:
            yield parent, name, FrozenLinear(child.weight.to(dtype), child.bias)
        elif not hasattr(child, "base_layer"):
            yield from frozen_linears(child, dtype)


@torch.no_grad()
def _merged_weight(layer: FusedLoraLinear, dtype: torch.dtype) -> Tensor | None:
    """None if rounding would swallow part of the update, as half precision does to a small one."""
    with torch.autocast(layer.weight.device.type, enabled=False):
        base, update = layer.weight.float(), layer.get_delta_weight(ADAPTER).float()
        merged = (base + update).to(dtype)
        retained = (merged.float() - base).mul_(update).sum()
        if retained < _LEAST_RETAINED * update.square().sum():
            return None
    return merged.T.contiguous() if layer.fan_in_fan_out else merged
