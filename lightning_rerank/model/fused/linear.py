"""Faster linear layers. LoRA's update is added inside a product, where PEFT takes two more steps.

Frozen weights go through oneDNN where that is faster, by the operators of torch's own compiler.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import torch
from peft.tuners import lora
from torch import Tensor, nn
from torch.nn.functional import linear

from lightning_rerank.model.quantization import bitsandbytes

bitsandbytes()  # Before PEFT imports it, for the classes below.

ADAPTER = "default"

_LEAST_RETAINED = 0.98
_TYPICAL_ROWS = 1024


def fuse_lora(model: nn.Module) -> None:
    fused: dict[type, type] = {
        lora.Linear: FusedLoraLinear,
        lora.Linear4bit: FusedLora4bit,
        lora.Linear8bitLt: FusedLora8bit,
    }
    for module in model.modules():
        if type(module) in fused and not module.lora_variant:
            module.__class__ = fused[type(module)]


class FusedLora(nn.Module):
    """Goes before one of PEFT's classes, whose attributes it uses."""

    lora_A: Any
    lora_B: Any
    lora_dropout: Any

    def frozen_weight(self, dtype: torch.dtype) -> Tensor:
        """[outputs, inputs]"""
        raise NotImplementedError

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if not self.is_plain:
            return super().forward(x, *args, **kwargs)
        return _Linear.apply(as_rows(x), self, *self.factors).unflatten(0, x.shape[:-1])

    @property
    def is_plain(self) -> bool:
        """Whether it computes just x Wᵀ + bias + scale × x Aᵀ Bᵀ."""
        drops = self.training and not isinstance(self.lora_dropout[ADAPTER], nn.Identity)
        return not (drops or self.merged or self.disable_adapters)

    @property
    def factors(self) -> tuple[Any, Any]:
        return self.lora_A[ADAPTER].weight, self.lora_B[ADAPTER].weight


class FusedLoraLinear(FusedLora, lora.Linear):
    def frozen_weight(self, dtype: torch.dtype) -> Tensor:
        return (self.weight.T if self.fan_in_fan_out else self.weight).to(dtype)


class FusedLora4bit(FusedLora, lora.Linear4bit):
    def frozen_weight(self, dtype: torch.dtype) -> Tensor:
        packed: Any = self.weight
        return bitsandbytes().functional.dequantize_4bit(packed.data, packed.quant_state).to(dtype)


class FusedLora8bit(FusedLora, lora.Linear8bitLt):
    """Leaves the input whole. bitsandbytes would round it, in a way that depends on its batch."""

    def frozen_weight(self, dtype: torch.dtype) -> Tensor:
        base: Any = self.base_layer
        # The rows' largest magnitudes, which bitsandbytes moves on its own first pass.
        largest = base.state.SCB if base.weight.SCB is None else base.weight.SCB
        weight = torch.empty_like(base.weight.data, dtype=dtype)
        return torch.mul(base.weight.data, largest[:, None] / 127, out=weight)


def as_rows(x: Tensor) -> Tensor:
    """[tokens, width], in the precision that products are taken in."""
    if torch.is_autocast_enabled(x.device.type):
        x = x.to(torch.get_autocast_dtype(x.device.type))
    return x.flatten(0, -2)


@dataclass
class Adapted:
    """One use of a LoRA layer, and its derivatives."""

    layer: FusedLora
    """Asked for its weight at each use, so that a dequantized one is not kept."""
    bias: Tensor | None
    a: Tensor
    b: Tensor
    scale: float
    low_rank: Tensor
    """scale × x Aᵀ"""

    @classmethod
    def of(cls, layer: Any, x: Tensor) -> Self:
        bias = None if layer.bias is None else layer.bias.to(x.dtype)
        a, b = (factor.to(x.dtype) for factor in layer.factors)
        scale = layer.scaling[ADAPTER]
        return cls(layer, bias, a, b, scale, (x @ a.T).mul_(scale))

    def output(self, x: Tensor) -> Tensor:
        return product(x, self._weight, self.bias).addmm_(self.low_rank, self.b.T)

    def gradients(self, x: Tensor, d_output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """With respect to x, A and B."""
        d_low_rank = (d_output @ self.b).mul_(self.scale)
        d_x = product(d_output, self._weight.T).addmm_(d_low_rank, self.a)
        return d_x, d_low_rank.T @ x, (self.low_rank.T @ d_output).T

    @property
    def _weight(self) -> Tensor:
        return self.layer.frozen_weight(self.a.dtype)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: FusedLora, *_: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        ctx.adapted = Adapted.of(layer, x)
        return ctx.adapted.output(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        d_x, d_a, d_b = ctx.adapted.gradients(ctx.saved_tensors[0], gradients[0])
        return d_x, None, d_a, d_b


class FrozenLinear(nn.Module):
    """For inference. On a CPU its weight is laid out once, and not again for each product."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._dtype = weight.dtype
        self._bias = None if bias is None else bias.detach().to(weight.dtype)
        self._weight = weight.detach()
        if _onednn_is_faster(weight):
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, _TYPICAL_ROWS)

    def forward(self, x: Tensor) -> Tensor:
        multiply = _onednn_linear if self._weight.is_mkldnn else linear
        return multiply(x.to(self._dtype), self._weight, self._bias)


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + bias, outside autograd. In bf16, torch takes oneDNN by itself."""
    if weight.dtype == torch.float32 and _onednn_is_faster(weight):
        return _onednn_linear(x, weight, bias)
    return linear(x, weight, bias)


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _onednn_is_faster(weight: Tensor) -> bool:
    return weight.device.type == "cpu" and weight.dtype in _onednn_dtypes()


@cache
def _onednn_dtypes() -> set[torch.dtype]:
    cpu = torch.cpu.get_capabilities()
    if cpu["architecture"] != "x86_64" or not torch.backends.mkldnn.is_available():
        return set()
    faster = {
        torch.bfloat16: torch.ops.mkldnn._is_mkldnn_bf16_supported(),
        torch.float32: "AMD" in cpu["cpu_name"],  # Where MKL, torch's choice, runs at half speed.
    }
    return {dtype for dtype, is_faster in faster.items() if is_faster}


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
