"""The ranking loss of FIRST (Gangi Reddy et al., 2024)."""

from torch import Tensor
from torch.nn.functional import softplus

from lightning_rerank.losses.base import PairLoss, differences
from lightning_rerank.losses.targets import Targets


class FirstLoss(PairLoss):
    """RankNet, weighted towards the pairs whose target ranks r are near the top.

        L = (1/P) Σ_{r_i < r_j} softplus(s_j − s_i) / (r_i + r_j)

    Tied candidates form no pair and share their mean rank.

    >>> FirstLoss()(Tensor([[0.5, 0]]), Targets.of([[1, 0]]))
    tensor(0.1580)
    """

    def pair_losses(self, scores: Tensor, targets: Targets) -> Tensor:
        ranks = targets.ranks
        return softplus(-differences(scores)) / (ranks[:, :, None] + ranks[:, None, :])
