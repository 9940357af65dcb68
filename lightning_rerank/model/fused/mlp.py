"""The gated MLP, whose wide activations are most of the memory that training takes.

Autograd keeps four of them for each token. This keeps two, or one.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from lightning_rerank.model.fused.linear import Adapted, FusedLora, as_rows

# The classes that compute down_proj(act_fn(gate_proj(x)) × up_proj(x)).
_GATED_MLPS = {
    f"{name}MLP" for name in ("Granite", "Llama", "Mistral", "Olmo2", "Qwen2", "Qwen3", "SmolLM3")
}
_FEW_ROWS = 1024


def fuse_mlps(model: Any) -> None:
    for module in model.modules():
        if type(module).__name__ in _GATED_MLPS and model.config.hidden_act == "silu":
            module.forward = partial(_forward, module)


def _forward(mlp: Any, x: Tensor) -> Tensor:
    if not torch.is_grad_enabled():
        return mlp.down_proj(silu(mlp.gate_proj(x), inplace=True).mul_(mlp.up_proj(x)))
    layers = mlp.gate_proj, mlp.up_proj, mlp.down_proj
    if not all(isinstance(layer, FusedLora) and layer.is_plain for layer in layers):
        return type(mlp).forward(mlp, x)
    factors = (factor for layer in layers for factor in layer.factors)
    return _GatedMlp.apply(as_rows(x), layers, *factors).unflatten(0, x.shape[:-1])


def _recomputes(x: Tensor) -> bool:
    """In bf16 on a CPU, a twentieth more time saves a long list a fifth of its activations."""
    return x.device.type == "cpu" and x.dtype == torch.bfloat16 and len(x) > _FEW_ROWS


class _GatedMlp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layers: tuple[nn.Module, ...], *_: Tensor) -> Tensor:
        gate, up = Adapted.of(layers[0], x), Adapted.of(layers[1], x)
        gates, values = gate.output(x), up.output(x)
        ctx.save_for_backward(x, gates, None if _recomputes(x) else values)
        hidden = silu(gates).mul_(values)
        down = Adapted.of(layers[2], hidden)
        ctx.adapted = gate, up, down
        return down.output(hidden)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, gates, values), (gate, up, down) = ctx.saved_tensors, ctx.adapted
        values = up.output(x) if values is None else values
        opening = silu(gates)
        d_hidden, *d_down = down.gradients(opening * values, gradients[0])
        d_x, *d_up = up.gradients(x, opening.mul_(d_hidden))
        d_gates = torch.ops.aten.silu_backward(d_hidden.mul_(values), gates, grad_input=opening)
        d_x_by_gate, *d_gate = gate.gradients(x, d_gates)
        return d_x.add_(d_x_by_gate), None, *d_gate, *d_up, *d_down
