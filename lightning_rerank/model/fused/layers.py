"""A gated MLP and an RMSNorm that keep less for the backward pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm, silu

from lightning_rerank.model.fused.linear import Adapted, FusedLora, as_rows
from lightning_rerank.model.hooks import replace_forward

# The classes that compute down_proj(act_fn(gate_proj(x)) × up_proj(x)).
_GATED_MLPS = {
    f"{name}MLP" for name in ("Granite", "Llama", "Mistral", "Olmo2", "Qwen2", "Qwen3", "SmolLM3")
}
_FEW_ROWS = 1024
_MARGIN = 0.15  # A pass this much shorter than the longest recomputes in no layer.

# The classes that compute weight × x / sqrt(mean(x²) + variance_epsilon).
_PLAIN_NORMS = {
    f"{name}RMSNorm" for name in ("Granite", "Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3")
}


# The gated MLP, whose wide activations are most of the memory that training takes. Autograd keeps
# four of them for each token. This keeps two, or one.


def fuse_mlps(model: Any) -> None:
    mlps = [module for module in model.modules() if type(module).__name__ in _GATED_MLPS]
    if mlps and model.config.hidden_act == "silu":
        for number, mlp in enumerate(mlps, 1):
            mlp.recomputation = _Recomputation(2 * number / len(mlps) - 1)
            replace_forward(mlp, _forward)


@dataclass
class _Recomputation:
    """Whether a layer recomputes its second activation, for a tenth more time in bf16 on a CPU.

    The longest passes set the peak of memory, so the others need not.
    """

    depth: float
    """From −1 to 1. The first half of the layers never recomputes."""
    longest: int = 0

    def recomputes(self, x: Tensor) -> bool:
        self.longest = max(self.longest, len(x))
        if x.device.type != "cpu" or x.dtype != torch.bfloat16 or len(x) <= _FEW_ROWS:
            return False
        return len(x) * (1 + _MARGIN * self.depth) > self.longest


def _forward(mlp: Any, plain: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    if not torch.is_grad_enabled():
        return mlp.down_proj(silu(mlp.gate_proj(x), inplace=True).mul_(mlp.up_proj(x)))
    layers = mlp.gate_proj, mlp.up_proj, mlp.down_proj
    if not all(isinstance(layer, FusedLora) and layer.is_plain for layer in layers):
        return plain(x)
    rows, factors = as_rows(x), (factor for layer in layers for factor in layer.factors)
    output = _GatedMlp.apply(rows, layers, mlp.recomputation.recomputes(rows), *factors)
    return output.unflatten(0, x.shape[:-1])


class _GatedMlp(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, layers: tuple[nn.Module, ...], recomputes: bool, *_: Tensor
    ) -> Tensor:
        gate, up = Adapted.of(layers[0], x), Adapted.of(layers[1], x)
        gates, values = gate.output(x), up.output(x)
        ctx.save_for_backward(x, gates, None if recomputes else values)
        hidden = silu(gates).mul_(values)
        down = Adapted.of(layers[2], hidden)
        ctx.adapted = gate, up, down
        return down.output(hidden)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, gates, values), (gate, up, down) = ctx.saved_tensors, ctx.adapted
        values = up.output(x) if values is None else values
        activated = silu(gates)
        d_hidden, *d_down = down.gradients(activated * values, gradients[0])
        d_x, *d_up = up.gradients(x, activated.mul_(d_hidden))
        d_gates = torch.ops.aten.silu_backward(d_hidden.mul_(values), gates, grad_input=activated)
        d_x_by_gate, *d_gate = gate.gradients(x, d_gates)
        return d_x.add_(d_x_by_gate), None, None, *d_gate, *d_up, *d_down


def fuse_norms(model: nn.Module) -> None:
    for module in model.modules():
        if type(module).__name__ in _PLAIN_NORMS and not module.weight.requires_grad:
            replace_forward(module, _normalise)


def _normalise(norm: Any, _: Any, x: Tensor) -> Tensor:
    if x.device.type == "cpu":
        return _RmsNorm.apply(x, norm.weight, norm.variance_epsilon)
    with torch.autocast(x.device.type, enabled=False):  # On a GPU, this is one kernel.
        return rms_norm(x, norm.weight.shape, norm.weight.to(x.dtype), norm.variance_epsilon)


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32)
        scale = length.square_().div_(x.shape[-1]).add_(epsilon).rsqrt_().to(x.dtype)
        output = (x * scale).mul_(weight)
        # The next layer keeps the output anyway, and only a weight of zero cannot be undone.
        ctx.undoes = bool(weight.all())
        ctx.save_for_backward(output if ctx.undoes else x, weight, scale)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        kept, weight, scale = ctx.saved_tensors
        unit, d_unit = kept / weight if ctx.undoes else kept * scale, gradients[0] * weight
        along = (d_unit * unit).sum(-1, keepdim=True).div_(len(weight))
        return d_unit.sub_(unit.mul_(along)).mul_(scale), None, None
