"""Logits only where they are used, by hooks on the LM head.

The model's own forward pass still runs around the head, so soft caps and logit scales apply.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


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
