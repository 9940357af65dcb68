"""What a loss knows about a batch of lists, besides the scores."""

from dataclasses import dataclass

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


@dataclass(frozen=True, eq=False)
class Targets:
    """[lists, n] tensors in input order, padded on the right.

    Whatever the padding held is replaced by zeros, so no loss meets a NaN there.

    Attributes:
        labels: Binary, graded or real-valued. Higher is better.
        mask: True for a real candidate.
        teacher_scores: A teacher's scores, where the data has them.
    """

    labels: Tensor
    mask: Tensor
    teacher_scores: Tensor | None = None

    def __post_init__(self) -> None:
        for name in ("labels", "teacher_scores"):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, values.float().where(self.mask, 0))

    @classmethod
    def of(cls, labels: list[list[float]], teacher: list[list[float]] | None = None) -> "Targets":
        """For lists of one length, with no padding."""
        values = Tensor(labels)
        return cls(values, values.isfinite(), Tensor(teacher) if teacher else None)

    @property
    def ranks(self) -> Tensor:
        """[lists, n]: target ranks from 1. Tied candidates share their mean rank; padding has n."""
        first, last = rank_span(self.labels, self.mask)
        return ((first + last) / 2).where(self.mask, self.mask.shape[-1])

    @property
    def pairs(self) -> Tensor:
        """[lists, n, n]: true at [i, j] where both are real and i has the higher label."""
        real = self.mask[:, :, None] & self.mask[:, None, :]
        return real & (self.labels[:, :, None] > self.labels[:, None, :])

    @property
    def has_order(self) -> Tensor:
        """[lists]: true where at least two labels differ."""
        return (self.mask & (self.labels != self.labels[:, :1])).any(-1)
