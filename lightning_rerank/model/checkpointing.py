"""Activation checkpointing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from lightning_rerank.model.replacing import replace_forward


def checkpoint_layer(layer: nn.Module) -> None:
    """Keeps only the layer's input for the backward pass, which then runs the layer again."""
    replace_forward(layer, _checkpointed)


def _checkpointed(_: nn.Module, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    return checkpoint(partial(forward, **kwargs), *args, use_reentrant=False)
