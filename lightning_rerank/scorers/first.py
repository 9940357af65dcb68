"""FIRST (Gangi Reddy et al., 2024): a score is a letter's logit where the answer starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import torch
from torch.nn.functional import cross_entropy

from lightning_rerank.model.backbone import Backbone
from lightning_rerank.prompt.first import FirstLayout
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.scorers.scorer import Scores


@dataclass
class FirstScorer:
    backbone: Backbone
    layout: FirstLayout

    def __call__(self, prompts: Sequence[Prompt]) -> Scores:
        letters = self.layout.readout[: max(prompt.size for prompt in prompts)]
        if not any(prompt.answer for prompt in prompts):
            return Scores(self.backbone(prompts, letters))

        logits = self.backbone(prompts, letters, vocabulary=True)
        # A prompt with no answer still has the row that is scored, with no weight in the loss.
        answers = [prompt.answer or (0,) for prompt in prompts]
        weights = [
            bool(p.answer) / len(a) for p, a in zip(prompts, answers, strict=True) for _ in a
        ]
        first_rows = logits.new_tensor([0, *accumulate(map(len, answers[:-1]))], dtype=torch.long)
        targets = first_rows.new_tensor(list(chain(*answers)))
        losses = cross_entropy(logits, targets, reduction="none") * logits.new_tensor(weights)
        return Scores(logits[first_rows[:, None], letters], losses.sum() / len(prompts))
