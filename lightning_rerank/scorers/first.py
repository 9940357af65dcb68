"""FIRST (Gangi Reddy et al., 2024): a score is a letter's logit where the answer starts."""

from collections.abc import Sequence
from dataclasses import dataclass

from lightning_rerank.model.backbone import Backbone
from lightning_rerank.prompt.first import FirstLayout
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.scorers.answer import answer_loss, first_rows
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
        rows = [row + p.scored_at for row, p in zip(first_rows(prompts), prompts, strict=True)]
        return Scores(logits[rows][:, letters], answer_loss(logits, prompts))
