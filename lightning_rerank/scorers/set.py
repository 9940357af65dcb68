"""The set scorer: " yes" minus " no" at the end of each block, which input order cannot affect."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch.nn.utils.rnn import pad_sequence

from lightning_rerank.model.backbone import Backbone
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.prompt.set import SetLayout
from lightning_rerank.scorers.scorer import Scores


@dataclass
class SetScorer:
    backbone: Backbone
    layout: SetLayout

    def __call__(self, prompts: Sequence[Prompt]) -> Scores:
        # Sorted blocks make even the rounding errors independent of the input order.
        ordered = [
            prompt._replace(blocks=sorted(prompt.blocks, key=lambda block: (len(block), block)))
            for prompt in prompts
        ]
        logits = torch.cat(
            [self.backbone(part, self.layout.readout) for part in self._parts(ordered)]
        )
        margins = (logits[:, 0] - logits[:, 1]).split([prompt.size for prompt in prompts])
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
        parts = min(math.ceil(prompt.length / budget), prompt.size)
        share, blocks, taken = prompt.length / parts, [], 0
        for block in prompt.blocks:
            if taken >= share:
                yield [prompt._replace(blocks=blocks)]
                blocks, taken = [], 0
            blocks.append(block)
            taken += len(block)
        yield [prompt._replace(blocks=blocks)]
