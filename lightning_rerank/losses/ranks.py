"""Ranks that never break a tie: equal values share the ranks that they span."""

import torch
from torch import Tensor


def rank_numbers(like: Tensor) -> Tensor:
    """1, 2, ..., n as floats, for a tensor whose last dimension is n."""
    return torch.arange(1, like.shape[-1] + 1, dtype=torch.float32, device=like.device)


def rank_span(values: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The first and last rank of each candidate's tie, from 1 for the highest value.

    All four tensors are [lists, n].
    """
    own, other, real = values[:, :, None], values[:, None, :], mask[:, None, :]
    return ((other > own) & real).sum(-1) + 1, ((other >= own) & real).sum(-1)


def rank_shares(values: Tensor, mask: Tensor) -> Tensor:
    """[lists, candidate, rank]: the chance of each rank, were ties broken at random.

    A real candidate's row sums to 1, and a padded one's is zero.
    """
    first, last = rank_span(values, mask)
    ranks = rank_numbers(values)
    held = (first[..., None] <= ranks) & (ranks <= last[..., None]) & mask[..., None]
    return held / held.sum(-1, keepdim=True).clamp(min=1)
