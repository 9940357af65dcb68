"""Changing what a module computes without editing it: readout, noise and recomputing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch.utils.hooks import RemovableHandle


def replace_forward(module: nn.Module, forward: Callable[..., Any]) -> None:
    """`forward` is given the module, its earlier forward pass, and then the inputs.

    It goes into a subclass. Set on the module itself, it would make a reference cycle, which keeps
    a dropped model's weights on the GPU until the garbage collector happens to run.
    """
    module.__class__ = _subclass(type(module), forward)  # type: ignore[arg-type]


@cache
def _subclass(kind: Any, forward: Callable[..., Any]) -> type:
    def method(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        return forward(self, kind.forward.__get__(self), *args, **kwargs)

    return type(kind.__name__, (kind,), {"forward": method, "__module__": kind.__module__})


# Logits only where they are used, by hooks on the LM head. The model's own forward pass still runs
# around the head, so soft caps and logit scales apply.


@contextmanager
def reading(
    head: nn.Module, rows: Tensor, tokens: Tensor, *, vocabulary: bool
) -> Iterator[list[Tensor]]:
    """Makes `head` return fp32 logits, [1, rows, tokens], for the flattened positions `rows`.

    With `vocabulary` the last axis is the whole vocabulary, and only `tokens` are computed in fp32.
    They are, because bf16 logits tie so often that they cannot rank.
    The list that it yields is given the states of those rows.
    """
    states: list[Tensor] = []

    def select_rows(_: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        states.append(inputs[0].flatten(0, -2)[rows][None])
        return states[0] if vocabulary else states[0][:, :0]

    def read_tokens(linear: Any, _: Any, logits: Tensor) -> Tensor:
        bias = None if linear.bias is None else linear.bias[tokens].float()
        with torch.autocast(logits.device.type, enabled=False):
            exact = nn.functional.linear(states[0].float(), linear.weight[tokens].float(), bias)
        return logits.float().index_copy_(-1, tokens, exact) if vocabulary else exact

    with head.register_forward_pre_hook(select_rows), head.register_forward_hook(read_tokens):
        yield states


def adding_noise(embeddings: nn.Module, alpha: float, lengths: Tensor) -> RemovableHandle:
    """Noise within ±alpha / sqrt(length × width), until the handle is closed.

    `lengths` gives each token its own prompt's length, so that batching does not change the noise.
    """

    def add_noise(_: nn.Module, __: Any, vectors: Tensor) -> Tensor:
        bound = alpha / torch.sqrt(lengths * vectors.shape[-1])
        return vectors + torch.empty_like(vectors).uniform_(-1, 1) * bound[..., None].to(vectors)

    return embeddings.register_forward_hook(add_noise)


def checkpointed(_: nn.Module, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Keeps only a layer's input for the backward pass, which then runs the layer again."""
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    return checkpoint(partial(forward, **kwargs), *args, use_reentrant=False)
