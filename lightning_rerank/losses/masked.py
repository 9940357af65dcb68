"""Reductions over the last dimension that leave out masked entries, even if that is all of them."""

import torch
from torch import Tensor


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of the entries where `mask` is true, or 0 if there are none."""
    return values.where(mask, 0).sum(-1) / mask.sum(-1).clamp(min=1)


def masked_log_softmax(values: Tensor, mask: Tensor) -> Tensor:
    """Log-probabilities among the entries where `mask` is true, and 0 elsewhere."""
    # With -inf instead, a row that is wholly masked would give NaN gradients.
    lowest = torch.finfo(values.dtype).min
    return values.where(mask, lowest).log_softmax(-1).where(mask, 0)


def masked_softmax(values: Tensor, mask: Tensor) -> Tensor:
    """Probabilities among the entries where `mask` is true, and 0 elsewhere."""
    return masked_log_softmax(values, mask).exp() * mask
