"""Each head's attention on the validation prompts, from which any setting can be scored."""

from collections.abc import Callable, Sequence
from itertools import chain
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
        np.save(file, np.array(reading.attention.numpy(), ndmin=3))
        self._entries.append(_Entry(file, reading.passages, _gains(ranking, self._qrels)))

    def quality_of_each(self, mix: Mix) -> list[float]:
        """Of each head alone."""
        return self._mean(lambda attention: attention, mix).tolist()

    def quality(self, mix: Mix, heads: list[int] | None = None) -> float:
        """Of the heads together, or of all."""
        return self._mean(lambda attention: attention[heads or ...].sum(0), mix).item()

    def _mean(self, select: Callable[[np.ndarray], np.ndarray], mix: Mix) -> np.ndarray:
        def ndcg(entry: _Entry) -> Tensor:
            attention = torch.from_numpy(select(np.load(entry.file, mmap_mode="c")))
            return _ndcg(Reading(attention, entry.passages).scores(mix), entry.gains)

        parts = self._world.each(lambda: [ndcg(entry).numpy() for entry in self._entries])
        return np.mean(list(chain(*parts)), axis=0)


def _gains(ranking: RankingList, qrels: Qrels) -> Tensor:
    """Scaled by the query's ideal DCG. ir_measures would take minutes over all the heads."""
    labels = qrels[ranking.qid]
    ideal = torch.tensor(list(labels.values()), dtype=torch.float64).clamp(min=0)
    own = [labels.get(candidate.docid, 0.0) for candidate in ranking.candidates]
    return ideal.new_tensor(own).clamp(min=0) / (_ndcg(ideal, ideal) or 1)


def _ndcg(scores: Tensor, gains: Tensor) -> Tensor:
    best = scores.argsort(descending=True, stable=True)[..., :_CUTOFF]
    return gains[best] @ discount(torch.arange(1, best.shape[-1] + 1, dtype=gains.dtype))
