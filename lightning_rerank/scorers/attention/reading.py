"""From the attention that each passage token gets, to the passages' scores."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import torch
from torch import Tensor

from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.scorers.attention.scorer import Mix

_OUTLIER = 2  # Standard deviations below the passage's mean.


class Reading(NamedTuple):
    """What one prompt's passages were paid."""

    attention: Tensor
    """[..., passes, tokens], over the passages' tokens. A pass that was skipped is zero."""
    passages: Sequence[Tokens]

    @classmethod
    def of(cls, prompt: Prompt, attention: Tensor) -> Self:
        passages = [prompt.tokens[place.start : place.stop] for place in prompt.passages]
        return cls(attention[..., list(chain(*prompt.passages))], passages)

    def token_scores(self, mix: Mix) -> Tensor:
        """[..., tokens]: calibrated, and zero for the outliers that a passage's score omits."""
        scores = (self.attention * self.attention.new_tensor(mix)[:, None]).sum(-2)
        owners, lengths = self._owners, self._lengths
        deviations = scores - (self._sum(scores) / lengths)[..., owners]
        spreads = (self._sum(deviations.square()) / (lengths - 1).clamp(min=1)).sqrt()
        return scores.masked_fill(deviations < -_OUTLIER * spreads[..., owners], 0)

    def scores(self, mix: Mix) -> Tensor:
        """[..., passages]"""
        return self._sum(self.token_scores(mix))

    @property
    def _lengths(self) -> Tensor:
        return torch.tensor(list(map(len, self.passages)), dtype=torch.long)

    @property
    def _owners(self) -> Tensor:
        return torch.repeat_interleave(self._lengths)

    def _sum(self, values: Tensor) -> Tensor:
        totals = values.new_zeros(*values.shape[:-1], len(self.passages))
        return totals.index_add_(-1, self._owners, values)
