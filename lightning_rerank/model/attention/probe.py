"""A kernel that also notes the attention that spans of the blocks pay to their prefix."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import torch
from torch import Tensor

from lightning_rerank.model.attention.sequences import SequenceAttention
from lightning_rerank.prompt.batch import Batch, Segment
from lightning_rerank.prompt.prompt import Prompt

Note = Callable[[int, int, Tensor], None]
"""Takes a prompt's number, a layer's, and [heads, spans, prefix] of attention."""


def span_means(prompt: Prompt) -> Tensor:
    """[spans, the blocks' tokens]: the product with it averages over each span."""
    means = torch.zeros(len(prompt.spans), sum(map(len, prompt.blocks)), dtype=torch.float32)
    for row, span in zip(means, prompt.spans, strict=True):
        row[list(span)] = 1 / max(len(span), 1)
    return means


class _Blocks(NamedTuple):
    """All the blocks of one prompt."""

    rows: slice
    keys: slice
    hidden: Tensor
    """[rows, rows]: what each cannot see of the blocks."""
    means: Tensor

    @classmethod
    def of(cls, prompt: Prompt, start: int, device: torch.device) -> Self:
        owners = torch.tensor([number for number, own in enumerate(prompt.blocks) for _ in own])
        hidden = ~(owners[:, None] == owners).tril()
        stop = start + prompt.length
        rows, keys = slice(stop - len(owners), stop), slice(start, stop)
        return cls(rows, keys, hidden.to(device), span_means(prompt).to(device))


class ProbeAttention:
    """Takes [heads, tokens, width], and returns [tokens, heads, width].

    A fused kernel takes each prompt as one sequence, which is right for its prefix. The blocks'
    few rows are then computed again, in fp32, and only their weights ever exist.
    """

    def __init__(
        self, prompts: Sequence[Prompt], note: Note, batch: Batch, device: torch.device
    ) -> None:
        starts = [own.start for own, prefix in batch.segments if not prefix]
        whole = [Segment(range(*ends)) for ends in pairwise([*starts, batch.tokens.numel()])]
        self._sequences = SequenceAttention(replace(batch, segments=whole), device)
        self._blocks = [_Blocks.of(*each, device) for each in zip(prompts, starts, strict=True)]
        self._note = note
        self._layer = 0

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, dropout: float, is_last: bool
    ) -> Tensor:
        if is_last:  # Only its weights are read.
            output = torch.zeros_like(query).transpose(0, 1)
        else:
            output = self._sequences(query, key, value, scale, dropout, is_last)
        with torch.autocast(query.device.type, enabled=False):
            for number, (rows, keys, hidden, means) in enumerate(self._blocks):
                size = len(hidden)
                # Heads that share their keys are folded into the rows.
                queries = (query[:, rows].float() * scale).reshape(len(key), -1, query.shape[-1])
                logits = (queries @ key[:, keys].float().mT).view(len(query), size, -1)
                logits[..., -size:].masked_fill_(hidden, -torch.inf)
                weights = logits.softmax(-1)
                self._note(number, self._layer, (means @ weights)[..., :-size])
                mixed = weights.view(*queries.shape[:2], -1) @ value[:, keys].float()
                output[rows] = mixed.view(len(query), size, -1).transpose(0, 1)
        self._layer += 1
        return output
