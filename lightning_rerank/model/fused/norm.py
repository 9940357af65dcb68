"""RMSNorm with a frozen weight, without the fp32 copies that transformers makes of its input."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm

from lightning_rerank.model.replacing import replace_forward

# The classes that compute weight × x / sqrt(mean(x²) + variance_epsilon).
_PLAIN_NORMS = {
    f"{name}RMSNorm" for name in ("Granite", "Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3")
}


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
