"""Losses that copy a teacher's scores and ignore the labels."""

from torch import Tensor

from lightning_rerank.errors import InputError
from lightning_rerank.losses import arguments
from lightning_rerank.losses.base import ListLoss, differences
from lightning_rerank.losses.masked import masked_log_softmax, masked_softmax
from lightning_rerank.losses.targets import Targets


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
