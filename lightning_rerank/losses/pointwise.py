"""Losses that pull scores towards values: the labels, or a teacher's scores."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from lightning_rerank.errors import InputError
from lightning_rerank.losses import arguments
from lightning_rerank.losses.base import (
    ListLoss,
    Targets,
    differences,
    masked_log_softmax,
    masked_mean,
    masked_softmax,
)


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


class DistillLoss(ListLoss):
    """Matches the teacher's scores t, up to a constant for each list.

        kl:          L = KL( softmax(t / temperature) ‖ softmax(s) )
        margin_mse:  L = mean_{i ≠ j} ( (s_i − s_j) − (t_i − t_j) / temperature )²

    Args:
        kind: `kl` attends to the teacher's favourites, and `margin_mse` to every pair alike.
        temperature: Divides the teacher's scores only, to bring them to the scale of logits.

    >>> DistillLoss()(Tensor([[0.5, 0]]), Targets.of([[1, 0]], teacher=[[3, 0]]))
    tensor(0.3069)
    """

    def __init__(self, *, kind: str = "kl", temperature: float = 1.0) -> None:
        super().__init__()
        self.kind = arguments.choice("kind", kind, "kl", "margin_mse")
        self.temperature = arguments.positive("temperature", temperature)

    def prepare(self, targets: Targets) -> None:
        """Refuse data in which a candidate has no teacher score."""
        if missing := int((~self._teacher(targets).isfinite()).sum()):
            raise InputError(
                f"the distill loss needs a finite teacher_score for every candidate, and the "
                f"data lacks {missing:,}"
            )

    def list_losses(self, scores: Tensor, targets: Targets) -> Tensor:
        teacher, mask = self._teacher(targets), targets.mask
        if self.kind == "kl":
            log_ratio = masked_log_softmax(teacher, mask) - masked_log_softmax(scores, mask)
            return (masked_softmax(teacher, mask) * log_ratio).sum(-1)
        errors = differences(scores - teacher).where(mask[:, :, None] & mask[:, None, :], 0)
        n = mask.sum(-1)
        return errors.square().sum((1, 2)) / (n * (n - 1)).clamp(min=1)

    def _teacher(self, targets: Targets) -> Tensor:
        if targets.teacher_scores is None:
            raise InputError(
                "the distill loss needs a teacher_score for every candidate; add them to the "
                "data, or choose a loss that learns from labels"
            )
        return targets.teacher_scores / self.temperature
