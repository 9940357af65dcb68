"""Losses that judge each candidate alone."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from lightning_rerank.errors import InputError
from lightning_rerank.losses import arguments
from lightning_rerank.losses.base import ListLoss
from lightning_rerank.losses.masked import masked_mean
from lightning_rerank.losses.targets import Targets


class PointwiseLoss(ListLoss):
    """Fits each score to its label y, scaled so that the training set's labels span 0 to 1.

        bce:  L = mean_i −y_i log sigmoid(s_i) − (1 − y_i) log sigmoid(−s_i)
        mse:  L = mean_i (s_i − y_i)²

    The range is 0 to 1 until `prepare` is called. Labels outside it count as its nearer end.

    >>> PointwiseLoss()(Tensor([[0.5, 0]]), Targets.of([[1, 0]]))
    tensor(0.5836)
    """

    def __init__(self, *, kind: str = "bce") -> None:
        super().__init__()
        self.kind = arguments.choice("kind", kind, "bce", "mse")
        self.low, self.high = 0.0, 1.0

    def prepare(self, targets: Targets) -> None:
        """Take the range from the training set's labels."""
        labels = targets.labels[targets.mask]
        if not labels.numel() or labels.min() == labels.max():
            raise InputError("the pointwise loss needs at least two different labels in the data")
        self.low, self.high = labels.min().item(), labels.max().item()

    def list_losses(self, scores: Tensor, targets: Targets) -> Tensor:
        labels = ((targets.labels - self.low) / (self.high - self.low)).clamp(0, 1)
        if self.kind == "mse":
            losses = (scores - labels).square()
        else:
            losses = binary_cross_entropy_with_logits(scores, labels, reduction="none")
        return masked_mean(losses, targets.mask)
