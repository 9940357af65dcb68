"""Ranking losses: scores and targets in, a scalar out."""

from lightning_rerank.losses.approx_ndcg import ApproxNDCGLoss
from lightning_rerank.losses.base import ListLoss, Loss, PairLoss, differences
from lightning_rerank.losses.distill import DistillLoss
from lightning_rerank.losses.first import FirstLoss
from lightning_rerank.losses.lambda_loss import LambdaLoss
from lightning_rerank.losses.listmle import ListMLELoss
from lightning_rerank.losses.listnet import ListNetLoss
from lightning_rerank.losses.objective import Objective
from lightning_rerank.losses.ordinal import OrdinalLoss
from lightning_rerank.losses.pairwise import PairwiseLoss
from lightning_rerank.losses.pointwise import PointwiseLoss
from lightning_rerank.losses.propensity import Propensity
from lightning_rerank.losses.targets import Targets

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
