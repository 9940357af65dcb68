"""RankNet's and RankSVM's losses."""

from torch import Tensor
from torch.nn.functional import relu, softplus

from lightning_rerank.losses import arguments
from lightning_rerank.losses.base import PairLoss, differences
from lightning_rerank.losses.targets import Targets


class PairwiseLoss(PairLoss):
    """Asks the better candidate of each pair to lead by a margin. All pairs count alike.

        L = (1/P) Σ_{y_i > y_j} f(margin − (s_i − s_j))

    Args:
        kind: `logistic` (RankNet), where f is softplus, or `hinge` (RankSVM), where it is relu.
        margin: By default 0 for `logistic` and 1 for `hinge`.

    >>> PairwiseLoss()(Tensor([[0.5, 0]]), Targets.of([[1, 0]]))
    tensor(0.4741)
    """

    def __init__(self, *, kind: str = "logistic", margin: float | None = None) -> None:
        super().__init__()
        self.kind = arguments.choice("kind", kind, "logistic", "hinge")
        if kind == "hinge":
            # With no margin, giving every candidate the same score would cost nothing.
            self.margin = 1.0 if margin is None else arguments.positive("margin", margin)
        else:
            self.margin = 0.0 if margin is None else arguments.non_negative("margin", margin)

    def pair_losses(self, scores: Tensor, targets: Targets) -> Tensor:
        shortfall = self.margin - differences(scores)
        return relu(shortfall) if self.kind == "hinge" else softplus(shortfall)
