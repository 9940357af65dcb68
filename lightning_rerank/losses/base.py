"""What a loss is, two base classes that take care of padding, and the terms that losses share."""

from abc import ABC, abstractmethod
from typing import Protocol

import torch
from torch import Tensor, nn

from lightning_rerank.losses.targets import Targets, rank_numbers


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
