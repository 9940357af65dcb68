"""Several losses, weighted and named."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from lightning_rerank.errors import InputError
from lightning_rerank.losses import arguments
from lightning_rerank.losses.base import Loss, PairLoss, Targets
from lightning_rerank.losses.propensity import Propensity


class Objective(nn.Module):
    """The terms of a training loss. They are returned apart, so that each can be logged.

    Args:
        terms: A weight and a loss for each name. A loss is a module or any other callable.
        propensity: Gives its inverse-propensity weights to each term that is a `PairLoss`.
    """

    def __init__(
        self, terms: Mapping[str, tuple[float, Loss]], propensity: Propensity | None = None
    ) -> None:
        super().__init__()
        for name, (weight, loss) in terms.items():
            arguments.non_negative(f"the weight of loss {name!r}", weight)
            if not callable(loss):
                raise InputError(f"loss {name!r} must be callable, not {type(loss).__name__}")
        self.terms = dict(terms)
        self.propensity = propensity
        # Registered so that their parameters are trained, moved and saved.
        self.stateful = nn.ModuleList(loss for loss in self.losses if isinstance(loss, nn.Module))

    @property
    def losses(self) -> list[Loss]:
        return [loss for _, loss in self.terms.values()]

    def prepare(self, targets: Targets) -> None:
        """Show the whole training set to each loss that has a `prepare` method."""
        for loss in self.losses:
            if hasattr(loss, "prepare"):
                loss.prepare(targets)

    def forward(self, scores: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Each term's weighted value, by name."""
        # Mixed precision is for the model. It would round a loss's matrix products to 16 bits.
        with torch.autocast(scores.device.type, enabled=False):
            return {
                name: weight * _scalar(name, self._evaluate(loss, scores, targets))
                for name, (weight, loss) in self.terms.items()
            }

    def _evaluate(self, loss: Loss, scores: Tensor, targets: Targets) -> Tensor:
        if self.propensity is not None and isinstance(loss, PairLoss):
            return loss(scores, targets, self.propensity.pair_weights(targets))
        return loss(scores, targets)


def _scalar(name: str, value: object) -> Tensor:
    if isinstance(value, Tensor) and value.ndim == 0:
        return value
    found = f"shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
    raise InputError(f"loss {name!r} must return a scalar tensor, not {found}")
