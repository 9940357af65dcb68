"""Losses over pairs of candidates."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu, softplus

from lightning_rerank.errors import InputError
from lightning_rerank.losses import arguments
from lightning_rerank.losses.base import PairLoss, Targets, differences, masked_mean

MAX_GRADES = 16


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


class OrdinalLoss(PairwiseLoss):
    """A hinge on pairs of different grades, and one that keeps each score in its grade's band.

        L = (1/P) Σ_{y_i > y_j} relu(margin − (s_i − s_j))
            + mean_{i, k} relu(margin − z_ik (s_i − θ_k))

    z_ik is 1 if y_i is above `grades[k]`, else −1. Pair weights apply to the first line only.
    A score's grade is `grades[number of thresholds θ below it]`. The grades are 0 and 1 until
    `prepare` is called.

    The thresholds are learned, but at a fine-tuning rate they move far less than the scores do.
    So they start where the loss can reach zero: two margins apart, around `center`.

    >>> OrdinalLoss()(Tensor([[0.5, 0]]), Targets.of([[1, 0]])).detach()
    tensor(1.2500)
    """

    grades: list[float]
    lower_grades: Tensor

    def __init__(self, *, margin: float = 1.0, center: float = 0.0) -> None:
        super().__init__(kind="hinge", margin=margin)
        self.center = arguments.number("center", center)
        self._set_grades(torch.tensor([0.0, 1.0]))

    @property
    def thresholds(self) -> Tensor:
        """[grades − 1], ascending."""
        return self.cuts.sort().values

    def prepare(self, targets: Targets) -> None:
        """Take the grades from the training set's labels, and start new thresholds for them."""
        grades = targets.labels[targets.mask].unique()
        if len(grades) < 2:
            raise InputError("the ordinal loss needs at least two different labels in the data")
        if len(grades) > MAX_GRADES:
            raise InputError(
                f"the ordinal loss takes at most {MAX_GRADES} grades, but the data has "
                f"{len(grades):,} different labels; round them to a few (`prepare --grades` "
                "does that for a teacher's), or use loss=pairwise, which takes any labels"
            )
        self._set_grades(grades)

    def forward(
        self, scores: Tensor, targets: Targets, pair_weights: Tensor | None = None
    ) -> Tensor:
        return super().forward(scores, targets, pair_weights) + self._band_loss(scores, targets)

    def _band_loss(self, scores: Tensor, targets: Targets) -> Tensor:
        height = scores.where(targets.mask, 0)[..., None] - self.thresholds
        clearance = height.where(targets.labels[..., None] > self.lower_grades, -height)
        return masked_mean(relu(self.margin - clearance).mean(-1), targets.mask).mean()

    def _set_grades(self, grades: Tensor) -> None:
        self.grades = grades.tolist()
        self.register_buffer("lower_grades", grades[:-1], persistent=False)
        steps = torch.arange(len(grades) - 1, dtype=torch.float32, device=grades.device)
        self.cuts = nn.Parameter(self.center + 2 * self.margin * (steps - steps.mean()))
