"""Products with weights that do not change, through oneDNN where that is faster.

These are the operators that torch's own compiler uses for frozen linear layers on a CPU.
"""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

_TYPICAL_ROWS = 1024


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
