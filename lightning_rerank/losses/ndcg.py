"""The two factors of nDCG = Σ_i gain_i · discount(rank_i)."""

import torch
from torch import Tensor

from lightning_rerank.losses.ranks import rank_numbers
from lightning_rerank.losses.targets import Targets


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
