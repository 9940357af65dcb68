"""A loss and its targets, two base classes that take care of padding, and shared terms."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn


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


class Loss(Protocol):
    """Turns fp32 scores, [lists, n] in input order, into a scalar.

    The scalar is the mean over all lists of a value that depends on its own list alone, so that
    a step can be split into several passes. Padded scores may hold anything, even NaN.

    A loss that needs facts about the data may also define `prepare(targets)`. It is called once,
    with the whole training set, before the optimiser is built.
    """

    def __call__(self, scores: Tensor, targets: Targets, /) -> Tensor: ...


class ListLoss(nn.Module, ABC):
    """A loss with one value for each list. A subclass defines `list_losses`."""

    @abstractmethod
    def list_losses(self, scores: Tensor, targets: Targets) -> Tensor:
        """[lists]: each list's loss. Padded scores are 0 here, and pass back no gradient."""

    def forward(self, scores: Tensor, targets: Targets) -> Tensor:
        return self.list_losses(scores.where(targets.mask, 0), targets).mean()


class PairLoss(nn.Module, ABC):
    """A loss over the pairs of candidates whose labels differ. A subclass defines `pair_losses`.

        L = (1/P) Σ_{y_i > y_j} w_ij · loss_ij        P = the number of such pairs

    The weights w, [lists, n, n], default to 1. Inverse propensities come in through them.
    """

    @abstractmethod
    def pair_losses(self, scores: Tensor, targets: Targets) -> Tensor:
        """[lists, n, n]: the loss at [i, j] if i should beat j. Other cells need only be finite."""

    def divisor(self, targets: Targets) -> Tensor | float:
        """What each list's sum is divided by: P, unless a subclass says otherwise."""
        return targets.pairs.sum((1, 2)).clamp(min=1)

    def forward(
        self, scores: Tensor, targets: Targets, pair_weights: Tensor | None = None
    ) -> Tensor:
        pairs = targets.pairs
        losses = self.pair_losses(scores.where(targets.mask, 0), targets).where(pairs, 0)
        if pair_weights is not None:
            losses = losses * pair_weights.where(pairs, 0)
        return (losses.sum((1, 2)) / self.divisor(targets)).mean()


def differences(values: Tensor) -> Tensor:
    """[lists, n] to [lists, n, n], with values[i] − values[j] at [i, j]."""
    return values[:, :, None] - values[:, None, :]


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


def discount(ranks: Tensor, k: int | None = None) -> Tensor:
    """1 / log2(1 + rank), and 0 past rank k."""
    discounts = 1 / torch.log2(1 + ranks)
    return discounts if k is None else discounts * (ranks <= k)


def normalized_gains(targets: Targets, k: int | None = None) -> Tensor:
    """[lists, n]: gains scaled so that the best order has DCG@k = 1, and 0 for padding.

    The gain is the label itself, as in the nDCG that evaluation reports; 2^label would overflow
    on click counts. A list with negative labels is first shifted so that its lowest is 0.
    """
    floor = targets.labels.amin(-1, keepdim=True).clamp(max=0)
    gains = (targets.labels - floor) * targets.mask
    best_first = gains.sort(descending=True).values
    ideal = (best_first * discount(rank_numbers(gains), k)).sum(-1, keepdim=True)
    return gains / ideal.where(ideal > 0, 1)
