"""Prompts as the tensors of one forward pass: padded, or packed into one row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lightning_rerank.prompt.prompt import Prompt, Tokens

# Each new tensor shape costs the CPU a new kernel, so lengths are rounded up to these multiples.
_SEQUENCE_MULTIPLE = 16
_ROW_MULTIPLE = 32
_LONG_ROW = 1024


class Segment(NamedTuple):
    """Tokens of a packed row that see `prefix` whole, and themselves causally."""

    own: range
    prefix: range = range(0)


@dataclass
class Batch:
    tokens: Tensor
    lengths: Tensor
    """For each token, the length of the sequence that it belongs to."""
    rows: Tensor
    """The flattened positions whose logits are read, prompt by prompt."""
    real_tokens: int
    positions: Tensor | None = None
    segments: list[Segment] = field(default_factory=list)
    linked: list[list[Segment]] = field(default_factory=list)
    """Sets of segments whose last tokens see one another."""


class Size(NamedTuple):
    """Of the batch that some prompts would make."""

    tokens: int
    """When they are packed."""
    rows: int
    reach: int

    @classmethod
    def of(cls, prompt: Prompt) -> "Size":
        return cls(prompt.length, len(prompt.blocks) or 1, prompt.reach)

    @property
    def padded_tokens(self) -> int:
        """Each block's row repeats the prefix, and is as long as the longest."""
        return self.rows * self.reach

    def plus(self, other: "Size") -> "Size":
        reach = max(self.reach, other.reach)
        return Size(self.tokens + other.tokens, self.rows + other.rows, reach)


def pad(prompts: Sequence[Prompt]) -> Batch:
    """A row for each sequence or block. Padding on the right is invisible to any causal model."""
    sequences, reads = [], []
    for prompt in prompts:
        for block in prompt.blocks or [()]:
            sequences.append(torch.tensor(prompt.inputs + block))
            reads.append(range(len(prompt.tokens) + len(block) - 1, len(sequences[-1])))
    tokens = pad_sequence(sequences, batch_first=True)
    rows = [row * tokens.shape[1] + position for row, read in enumerate(reads) for position in read]
    lengths = torch.tensor([[len(sequence)] for sequence in sequences])
    return Batch(tokens, lengths.expand_as(tokens), torch.tensor(rows), int(lengths.sum()))


def pack(prompts: Sequence[Prompt]) -> Batch:
    """One row, with each prefix once. It takes an attention kernel that respects the segments."""
    row = _Row()
    rows: list[int] = []
    linked = []
    for prompt in prompts:
        start = row.add(prompt.inputs, prompt.reach)
        if prompt.blocks:
            blocks = [row.add(block, prompt.reach, start.own) for block in prompt.blocks]
            rows += [block.own[-1] for block in blocks]
            linked += [blocks] if prompt.linked else []
        else:
            rows += start.own[len(prompt.tokens) - 1 :]
            row.round_up(_SEQUENCE_MULTIPLE)
    row.round_up(_ROW_MULTIPLE * (2 if len(row.tokens) > _LONG_ROW else 1))
    if prompts[-1].blocks:
        row.segments[-1] = blocks[-1]  # The filler is no part of a block, whose end is read.
    columns = np.array([[row.tokens], [row.lengths], [row.positions]])  # Faster than torch's.
    tokens, lengths, positions = torch.from_numpy(columns)
    real_tokens = sum(prompt.length for prompt in prompts)
    return Batch(tokens, lengths, torch.tensor(rows), real_tokens, positions, row.segments, linked)


class _Row:
    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.lengths: list[int] = []
        self.positions: list[int] = []
        self.segments: list[Segment] = []

    def add(self, tokens: Tokens, length: int, prefix: range = range(0)) -> Segment:
        start = len(self.tokens)
        self.tokens += tokens
        self.lengths += [length] * len(tokens)
        self.positions += range(len(prefix), len(prefix) + len(tokens))
        self.segments.append(Segment(range(start, len(self.tokens)), prefix))
        return self.segments[-1]

    def round_up(self, multiple: int) -> None:
        """Lengthens the last segment with filler, which its real tokens cannot see."""
        filler = -len(self.tokens) % multiple
        self.tokens += [0] * filler
        self.lengths += [1] * filler
        self.positions += [0] * filler
        own, prefix = self.segments[-1]
        self.segments[-1] = Segment(range(own.start, len(self.tokens)), prefix)
