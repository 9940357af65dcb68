"""Ranking losses: scores and targets in, a scalar out."""

from lightning_rerank.losses.base import ListLoss, Loss, PairLoss, Targets, differences
from lightning_rerank.losses.lambda_loss import LambdaLoss
from lightning_rerank.losses.listwise import ApproxNDCGLoss, ListMLELoss, ListNetLoss
from lightning_rerank.losses.objective import Objective
from lightning_rerank.losses.pairwise import FirstLoss, OrdinalLoss, PairwiseLoss
from lightning_rerank.losses.pointwise import DistillLoss, PointwiseLoss
from lightning_rerank.losses.propensity import Propensity

__all__ = [
    "ApproxNDCGLoss",
    "DistillLoss",
    "FirstLoss",
    "LambdaLoss",
    "ListLoss",
    "ListMLELoss",
    "ListNetLoss",
    "Loss",
    "Objective",
    "OrdinalLoss",
    "PairLoss",
    "PairwiseLoss",
    "PointwiseLoss",
    "Propensity",
    "Targets",
    "differences",
]
