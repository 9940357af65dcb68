"""Prompts as the tensors of one forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lightning_rerank.prompt.tokens import Prompt


@dataclass(frozen=True)
class Batch:
    tokens: Tensor
    lengths: Tensor
    """For each token, the length of the sequence that it belongs to."""
    rows: Tensor
    """The flattened positions whose logits are read, prompt by prompt."""


def pad(prompts: Sequence[Prompt]) -> Batch:
    """One row for each prompt. Padding on the right is invisible to any causal model."""
    sequences = [torch.tensor(prompt.inputs) for prompt in prompts]
    tokens = pad_sequence(sequences, batch_first=True)
    rows = [
        row * tokens.shape[1] + position
        for row, prompt in enumerate(prompts)
        for position in range(len(prompt.tokens) - 1, len(sequences[row]))
    ]
    lengths = torch.tensor([[len(sequence)] for sequence in sequences])
    return Batch(tokens, lengths.expand_as(tokens), torch.tensor(rows))
