"""The set scorer: " yes" minus " no" at the end of each block, which input order cannot affect."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch.nn.utils.rnn import pad_sequence

from lightning_rerank.model.backbone import Backbone
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.prompt.set import SetLayout
from lightning_rerank.scorers.scorer import Scores


@dataclass
class SetScorer:
    backbone: Backbone
    layout: SetLayout

    def __call__(self, prompts: Sequence[Prompt]) -> Scores:
        ordered = [_canonical(prompt) for prompt in prompts]
        logits = torch.cat(
            [self.backbone(part, self.layout.readout) for part in self._parts(ordered)]
        )
        margins = (logits[:, 0] - logits[:, 1]).split([len(each.blocks) for each in ordered])
        scores = []
        for prompt, in_order, values in zip(prompts, ordered, margins, strict=True):
            # Equal passages share a place, and so exactly the same score.
            places = {block: place for place, block in enumerate(in_order.blocks)}
            scores.append(values[[places[block] for block in prompt.blocks]])
        return Scores(pad_sequence(scores, batch_first=True))

    def _parts(self, prompts: list[Prompt]) -> Iterator[list[Prompt]]:
        """Unlinked blocks need not share a pass, so a long list is ranked in constant memory."""
        prompt, budget = prompts[0], self.backbone.tokens_per_pass
        if len(prompts) > 1 or prompt.linked or torch.is_grad_enabled():
            yield prompts
            return
        split = _packed_parts if self.backbone.packs(prompt) else _padded_parts
        for blocks in split(prompt, budget):
            yield [prompt._replace(blocks=blocks)]


def _packed_parts(prompt: Prompt, budget: int) -> Iterator[list[Tokens]]:
    """Of about equal size."""
    parts = min(math.ceil(prompt.length / budget), len(prompt.blocks))
    share, taken = prompt.length / parts, 0
    blocks: list[Tokens] = []
    for block in prompt.blocks:
        if taken >= share:
            yield blocks
            blocks, taken = [], 0
        blocks.append(block)
        taken += len(block)
    yield blocks


def _padded_parts(prompt: Prompt, budget: int) -> Iterator[list[Tokens]]:
    """Each row repeats the prefix. Blocks come shortest first, so the last sets the width."""
    blocks: list[Tokens] = []
    for block in prompt.blocks:
        if blocks and (len(blocks) + 1) * (len(prompt.tokens) + len(block)) > budget:
            yield blocks
            blocks = []
        blocks.append(block)
    yield blocks


def _canonical(prompt: Prompt) -> Prompt:
    """Sorted blocks make even the rounding errors independent of the input order."""
    blocks = prompt.blocks if prompt.linked else set(prompt.blocks)
    return prompt._replace(blocks=sorted(blocks, key=lambda block: (len(block), block)))
