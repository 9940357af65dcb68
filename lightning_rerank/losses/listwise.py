"""Losses over whole lists."""

import torch
from torch import Tensor

from lightning_rerank.errors import InputError
from lightning_rerank.losses import arguments
from lightning_rerank.losses.base import (
    ListLoss,
    Targets,
    differences,
    discount,
    masked_log_softmax,
    masked_softmax,
    normalized_gains,
)

MAX_PREFIXES = 1_000_000


class ListNetLoss(ListLoss):
    """Cross-entropy between two Plackett-Luce distributions over a list's first k places.

        L = −Σ_prefix P(prefix | y / temperature) log P(prefix | s)

    For k = 1 that is −Σ softmax(y / temperature) log softmax(s). A list whose labels are all
    tied gives 0.

    Args:
        top_k: The sum is exact and has n^k terms a list, so more than `MAX_PREFIXES` is refused.
        temperature: Divides the labels. One positive among nine negatives holds 23% of the
            target at 1, and 94% at 0.2.

    >>> ListNetLoss()(Tensor([[0.5, 0]]), Targets.of([[1, 0]]))
    tensor(0.4774)
    """

    def __init__(self, *, top_k: int = 1, temperature: float = 0.2) -> None:
        super().__init__()
        self.top_k = arguments.count("top_k", top_k)
        self.temperature = arguments.positive("temperature", temperature)

    def list_losses(self, scores: Tensor, targets: Targets) -> Tensor:
        lists, n = scores.shape
        labels = targets.labels / self.temperature
        others = ~torch.eye(n, dtype=torch.bool, device=scores.device)

        # By the chain rule, L sums the cross-entropy of the next pick over all shorter prefixes.
        # A prefix that repeats a candidate has chance 0, which keeps the shapes regular.
        chance = scores.new_ones(lists, 1)  # [lists, prefixes]
        unpicked = targets.mask[:, None, :]  # [lists, prefixes, n]
        losses = scores.new_zeros(lists)
        for place in range(self._places(n)):
            if place:
                unpicked = (unpicked[:, :, None, :] & others).flatten(1, 2)
            picks = chance[..., None] * masked_softmax(labels[:, None, :], unpicked)
            losses = losses - (picks * masked_log_softmax(scores[:, None, :], unpicked)).sum((1, 2))
            chance = picks.flatten(1)
        return losses * targets.has_order

    def _places(self, n: int) -> int:
        places = min(self.top_k, max(n - 1, 1))  # The last place leaves no choice.
        if n**places > MAX_PREFIXES:
            raise InputError(
                f"top_k={self.top_k} on lists of {n} needs {n}^{places} terms a list, and the "
                f"limit is {MAX_PREFIXES:,}; lower top_k, shorten the lists, or use loss=listmle"
            )
        return places


class ListMLELoss(ListLoss):
    """The Plackett-Luce negative log-likelihood of the target order.

        L = −Σ_i log( exp(s_i) / (exp(s_i) + Σ_{y_j < y_i} exp(s_j)) )

    Each candidate competes only with those labelled below it. Without ties that is the usual
    likelihood; with ties it makes up no order among them.

    >>> ListMLELoss()(Tensor([[0.5, 0]]), Targets.of([[1, 0]]))
    tensor(0.4741)
    """

    def list_losses(self, scores: Tensor, targets: Targets) -> Tensor:
        itself = torch.eye(scores.shape[-1], dtype=torch.bool, device=scores.device)
        log_chances = masked_log_softmax(scores[:, None, :], targets.pairs | itself)
        return -log_chances.diagonal(dim1=1, dim2=2).sum(-1)


class ApproxNDCGLoss(ListLoss):
    """One minus the whole list's nDCG, with ranks made smooth.

        rank_i = 1 + Σ_{j ≠ i} sigmoid((s_j − s_i) / temperature)
        L      = 1 − Σ_i gain_i / log2(1 + rank_i) / ideal DCG

    A list whose labels are all tied gives 0.

    Args:
        temperature: Lower is closer to the true nDCG, but leaves distant pairs no gradient.

    >>> ApproxNDCGLoss()(Tensor([[0.5, 0]]), Targets.of([[1, 0]]))
    tensor(0.1997)
    """

    def __init__(self, *, temperature: float = 1.0) -> None:
        super().__init__()
        self.temperature = arguments.positive("temperature", temperature)

    def list_losses(self, scores: Tensor, targets: Targets) -> Tensor:
        beaten_by = (-differences(scores) / self.temperature).sigmoid() * targets.mask[:, None, :]
        # The sum includes j = i, which brings the other half of the 1.
        ranks = 0.5 + beaten_by.sum(-1)
        ndcg = (normalized_gains(targets) * discount(ranks)).sum(-1)
        return (1 - ndcg) * targets.has_order
