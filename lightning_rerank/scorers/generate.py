"""Generation (RankGPT, RankZephyr): the model writes the whole order, and ranks make the scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn.utils.rnn import pad_sequence

from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.decoding import decode
from lightning_rerank.model.usage import Usage
from lightning_rerank.prompt.generate import GenerateLayout
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.scorers.answer import answer_loss
from lightning_rerank.scorers.scorer import Scores


@dataclass
class GenerateScorer:
    backbone: Backbone
    layout: GenerateLayout

    def __call__(self, prompts: Sequence[Prompt]) -> Scores:
        """Prompts that were encoded with their answers only get the LM term, and equal scores."""
        if not prompts[0].to_write:
            logits = self.backbone(prompts, self.layout.readout, vocabulary=True)
            values = logits.new_zeros(len(prompts), max(prompt.size for prompt in prompts))
            return Scores(values, answer_loss(logits, prompts))
        replies = decode(self.backbone, prompts, self.layout.stops, self.layout.readout)
        rows = map(self._scores, prompts, replies)
        scores = [torch.tensor(row, dtype=torch.float32) for row in rows]
        return Scores(pad_sequence(scores, batch_first=True))

    def _scores(self, prompt: Prompt, written: Tokens | None) -> list[float]:
        if written is None:
            return [math.nan] * prompt.size
        reply = self.layout.read(written, prompt.size)
        self.backbone.usage += Usage(replies=1, repairs=int(reply.repaired))
        return reply.scores
