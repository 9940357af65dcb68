"""ApproxNDCG (Qin et al., 2010)."""

from torch import Tensor

from lightning_rerank.losses import arguments
from lightning_rerank.losses.base import ListLoss, differences
from lightning_rerank.losses.ndcg import discount, normalized_gains
from lightning_rerank.losses.targets import Targets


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
