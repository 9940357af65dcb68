"""ListMLE (Xia et al., 2008)."""

import torch
from torch import Tensor

from lightning_rerank.losses.base import ListLoss
from lightning_rerank.losses.masked import masked_log_softmax
from lightning_rerank.losses.targets import Targets


class ListMLELoss(ListLoss):
    """The Plackett-Luce negative log-likelihood of the target order.

        L = −Σ_i log( exp(s_i) / (exp(s_i) + Σ_{y_j < y_i} exp(s_j)) )

    Each candidate competes only with those labelled below it. Without ties that is the usual
    likelihood; with ties it makes up no order among them.

    >>> ListMLELoss()(Tensor([[0.5, 0]]), Targets.of([[1, 0]]))
    tensor(0.4741)
    """

    def list_losses(self, scores: Tensor, targets: Targets) -> Tensor:
        itself = torch.eye(scores.shape[-1], dtype=torch.bool, device=scores.device)
        log_chances = masked_log_softmax(scores[:, None, :], targets.pairs | itself)
        return -log_chances.diagonal(dim1=1, dim2=2).sum(-1)
