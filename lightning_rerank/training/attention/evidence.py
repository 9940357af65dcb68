"""Each head's attention on the validation prompts, from which any setting can be scored."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_rerank.data.lists import Qrels, RankingList
from lightning_rerank.distributed.world import World
from lightning_rerank.losses.ndcg import discount
from lightning_rerank.prompt.prompt import Tokens
from lightning_rerank.scorers.reading import Reading
from lightning_rerank.settings.scorer import Mix

_CUTOFF = 10


class _Entry(NamedTuple):
    file: Path
    passages: Sequence[Tokens]
    gains: Tensor


class Evidence:
    """Kept in `folder`, as it takes 12 bytes for each head and token.

    Sums over passages would not do: which tokens are outliers depends on the heads and on λ.
    Each rank holds its own prompts. Qualities are the mean nDCG@10 over those of all.
    """

    def __init__(self, folder: Path, qrels: Qrels, world: World) -> None:
        self._folder = folder
        self._qrels = qrels
        self._world = world
        self._entries: list[_Entry] = []

    def add(self, ranking: RankingList, reading: Reading) -> None:
        file = self._folder / f"{len(self._entries)}.npy"
        np.save(file, reading.attention.numpy())
        self._entries.append(_Entry(file, reading.passages, _gains(ranking, self._qrels)))

    def quality_of_each(self, heads: Sequence[int], mix: Mix) -> list[float]:
        total = torch.zeros(len(heads), dtype=torch.float64)
        for file, passages, gains in self._entries:
            total += _ndcg(Reading(_load(file, heads), passages).scores(mix), gains)
        return self._mean(total).tolist()

    def quality(self, heads: Sequence[int], mix: Mix) -> float:
        """Of the heads together."""
        total = torch.zeros((), dtype=torch.float64)
        for file, passages, gains in self._entries:
            total += _ndcg(Reading(_load(file, heads).sum(0), passages).scores(mix), gains)
        return self._mean(total).item()

    def _mean(self, total: Tensor) -> Tensor:
        parts = self._world.each(lambda: (total, len(self._entries)))
        totals, counts = zip(*parts, strict=True)
        return torch.stack(totals).sum(0) / sum(counts)


def _load(file: Path, heads: Sequence[int]) -> Tensor:
    return torch.from_numpy(np.load(file, mmap_mode="r")[sorted(heads)])


def _gains(ranking: RankingList, qrels: Qrels) -> Tensor:
    """Scaled by the query's ideal DCG. ir_measures would take minutes over all the heads."""
    labels = qrels[ranking.qid]
    ideal = torch.tensor(list(labels.values()), dtype=torch.float64).clamp(min=0)
    own = [labels.get(candidate.docid, 0.0) for candidate in ranking.candidates]
    return ideal.new_tensor(own).clamp(min=0) / (_ndcg(ideal, ideal) or 1)


def _ndcg(scores: Tensor, gains: Tensor) -> Tensor:
    best = scores.argsort(descending=True, stable=True)[..., :_CUTOFF]
    return gains[best] @ discount(torch.arange(1, best.shape[-1] + 1, dtype=gains.dtype))
