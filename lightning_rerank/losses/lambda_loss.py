"""LambdaLoss (Wang et al., 2018), with LambdaRank's pair weights."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import softplus

from lightning_rerank.errors import InputError
from lightning_rerank.losses import arguments
from lightning_rerank.losses.base import (
    PairLoss,
    Targets,
    differences,
    discount,
    normalized_gains,
    rank_numbers,
    rank_shares,
)


class LambdaLoss(PairLoss):
    """RankNet, with each pair weighted by how much swapping the two would change a metric.

        L = Σ_{y_i > y_j} |gain_i − gain_j| · |discount_i − discount_j| · softplus(s_j − s_i)

    The metric is nDCG@k or, given `depths` and `shares`, Σ share · Recall@depth. Discounts follow
    the ranks of the current scores, averaged over all ways to break their ties.

    Args:
        k: nDCG's cut-off.
        depths: How far each segment of users looks. A depth that covers the whole list adds
            nothing, as no swap changes its recall.
        shares: Each segment's share of the outcome. They are scaled to sum to 1.
        relevant_from: The lowest label that recall counts as relevant.

    >>> LambdaLoss()(Tensor([[0.5, 0]]), Targets.of([[1, 0]]))
    tensor(0.1750)
    """

    def __init__(
        self,
        *,
        k: int = 10,
        depths: Sequence[int] | None = None,
        shares: Sequence[float] | None = None,
        relevant_from: float = 1.0,
    ) -> None:
        super().__init__()
        self.k = arguments.count("k", k)
        self.depths, self.shares = depths, shares
        self.segments = [] if depths is None and shares is None else _segments(depths, shares)
        self.relevant_from = arguments.number("relevant_from", relevant_from)

    def prepare(self, targets: Targets) -> None:
        """Refuse data on which recall could never change."""
        if self.segments and not Targets(self._relevant(targets), targets.mask).has_order.any():
            raise InputError(
                f"no list has labels on both sides of relevant_from={self.relevant_from:g}, so "
                "recall has nothing to teach; set it to the lowest label that is relevant"
            )

    def pair_losses(self, scores: Tensor, targets: Targets) -> Tensor:
        gains, discounts = self._recall(targets) if self.segments else self._ndcg(targets)
        weights = differences(gains).abs() * _discount_gaps(scores, targets.mask, discounts)
        return weights * softplus(-differences(scores))

    def divisor(self, targets: Targets) -> float:
        """The metric has already scaled the weights to the list."""
        return 1.0

    def _ndcg(self, targets: Targets) -> tuple[Tensor, Tensor]:
        return normalized_gains(targets, self.k), discount(rank_numbers(targets.mask), self.k)

    def _recall(self, targets: Targets) -> tuple[Tensor, Tensor]:
        relevant, ranks = self._relevant(targets), rank_numbers(targets.mask)
        seen = torch.stack([share * (ranks <= depth) for depth, share in self.segments]).sum(0)
        return relevant / relevant.sum(-1, keepdim=True).clamp(min=1), seen

    def _relevant(self, targets: Targets) -> Tensor:
        return targets.mask & (targets.labels >= self.relevant_from)


def _segments(
    depths: Sequence[int] | None, shares: Sequence[float] | None
) -> list[tuple[int, float]]:
    depths = [arguments.count("each of depths", d) for d in arguments.items("depths", depths)]
    shares = [arguments.positive("each of shares", s) for s in arguments.items("shares", shares)]
    if len(depths) != len(shares):
        raise InputError(f"depths and shares must be equally long, not {depths} and {shares}")
    return [(depth, share / sum(shares)) for depth, share in zip(depths, shares, strict=True)]


def _discount_gaps(scores: Tensor, mask: Tensor, discounts: Tensor) -> Tensor:
    """[lists, n, n]: the expected |discount_i − discount_j|, with tied scores in random order.

    Averaging the discounts first would give tied candidates a gap of 0, and a model that starts
    with equal scores would never learn.
    """
    shares = rank_shares(scores, mask)
    gaps = shares @ differences(discounts[None]).abs() @ shares.mT
    # That drew the two ranks independently, but two candidates cannot hold the same one.
    distinct = 1 - shares @ shares.mT
    return gaps / distinct.where(distinct > 0, 1)
