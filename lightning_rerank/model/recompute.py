"""Activation checkpointing, whole or selective.

Selective checkpointing keeps the results of a layer's matrix products and attention, and
recomputes only what lies between them, which takes half the memory but little of the time.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks
from torch.utils.checkpoint import checkpoint, noop_context_fn

Compute = Callable[[], Tensor]
Keeper = Callable[[Compute, bool], Tensor]

_keeper: ContextVar[Keeper | None] = ContextVar("keeper", default=None)


def kept(compute: Compute, *, unless: bool = False) -> Tensor:
    """`compute()`, which selective checkpointing does not repeat. It must not be random."""
    keeper = _keeper.get()
    return keeper(compute, not unless) if keeper else compute()


def checkpoint_layer(layer: nn.Module, *, selective: bool) -> None:
    forward = layer.forward
    contexts = _record_and_replay if selective else noop_context_fn

    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if not torch.is_grad_enabled():
            return forward(*args, **kwargs)
        return checkpoint(
            partial(forward, **kwargs), *args, use_reentrant=False, context_fn=contexts
        )

    layer.forward = checkpointed


def _record_and_replay() -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
    results: deque[Tensor | None] = deque()

    def record(compute: Compute, keep: bool) -> Tensor:
        result = _outside_checkpoint(compute)
        results.append(result.detach().requires_grad_(result.requires_grad) if keep else None)
        return result

    def replay(compute: Compute, _: bool) -> Tensor:
        result = results.popleft()
        return _outside_checkpoint(compute) if result is None else result

    @contextmanager
    def recording() -> Iterator[None]:
        with _keeping(record):
            yield
        results[-1] = None  # In most models, recomputation stops before the last product.

    return recording(), _keeping(replay)


def _outside_checkpoint(compute: Compute) -> Tensor:
    """These hooks shadow the checkpoint's, which would drop what `compute` saves for backward."""
    with saved_tensors_hooks(Tensor.detach, lambda tensor: tensor):
        return compute()


@contextmanager
def _keeping(keeper: Keeper) -> Iterator[None]:
    token = _keeper.set(keeper)
    try:
        yield
    finally:
        _keeper.reset(token)
