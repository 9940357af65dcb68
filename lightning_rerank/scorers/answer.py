"""The LM term: the cross-entropy of the answers that prompts were given."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from lightning_rerank.prompt.prompt import Prompt


def answer_loss(logits: Tensor, prompts: Sequence[Prompt]) -> Tensor:
    """The mean over each answer's tokens, and then over the prompts. One with no answer adds 0."""
    rows: list[int] = []
    targets: list[int] = []
    weights: list[float] = []
    for start, prompt in zip(first_rows(prompts), prompts, strict=True):
        for row, choices in enumerate(prompt.choices or zip(prompt.answer), start):
            rows += [row] * len(choices)
            targets += choices
            weights += [1 / len(choices) / len(prompt.answer) / len(prompts)] * len(choices)
    places = torch.tensor([rows, targets], dtype=torch.long, device=logits.device)
    return -(logits.log_softmax(-1)[places[0], places[1]] * logits.new_tensor(weights)).sum()


def first_rows(prompts: Sequence[Prompt]) -> list[int]:
    """Where each prompt's logits begin. One with no answer is still read at its last token."""
    return [0, *accumulate(len(prompt.answer) or 1 for prompt in prompts[:-1])]
