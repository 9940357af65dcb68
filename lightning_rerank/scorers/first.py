"""FIRST (Gangi Reddy et al., 2024): a score is a letter's logit where the answer starts."""

from collections.abc import Sequence
from dataclasses import dataclass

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
        by_prompt = logits.split([max(len(prompt.answer), 1) for prompt in prompts])
        answer_losses = [
            cross_entropy(rows, torch.tensor(prompt.answer, device=rows.device))
            for rows, prompt in zip(by_prompt, prompts, strict=True)
            if prompt.answer
        ]
        scores = torch.stack([rows[0, letters] for rows in by_prompt])
        return Scores(scores, torch.stack(answer_losses).sum() / len(prompts))
