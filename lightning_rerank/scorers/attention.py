"""In-context reranking (Chen et al., 2025): a score is the attention that the query pays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.probing import read_attention
from lightning_rerank.prompt.attention import AttentionLayout
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.scorers.reading import Reading
from lightning_rerank.scorers.scorer import Scores


@dataclass
class AttentionScorer:
    backbone: Backbone
    layout: AttentionLayout
    by_head: bool = False
    """Whether its readings keep the heads apart."""

    def __call__(self, prompts: Sequence[Prompt]) -> Scores:
        settings = self.layout.settings
        paid = read_attention(self.backbone, prompts, settings.chosen_heads, by_head=self.by_head)
        readings = list(map(_reading, prompts, paid))
        totals = [each._replace(attention=each.attention.sum(0)) for each in readings]
        values = pad_sequence([each.scores(settings.mix) for each in totals], batch_first=True)
        return Scores(values, readings=readings if self.by_head else totals)

    def with_every_pass(self, *, by_head: bool = False) -> Self:
        return replace(self, layout=self.layout.with_every_pass(), by_head=by_head)


def _reading(prompt: Prompt, attention: Tensor) -> Reading:
    passages = [prompt.tokens[place.start : place.stop] for place in prompt.passages]
    return Reading(attention[..., list(chain(*prompt.passages))], passages)
