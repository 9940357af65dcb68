"""Choosing λ and the heads from one set of passes."""

import logging
from collections.abc import Callable, Sequence
from heapq import nlargest
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from lightning_rerank.data.lists import Qrels, RankingList
from lightning_rerank.losses.base import discount
from lightning_rerank.prompt.prompt import Tokens
from lightning_rerank.scorers.attention.reading import Reading
from lightning_rerank.scorers.attention.scorer import LAMBDAS, AttentionScorer, Mix
from lightning_rerank.scorers.scorer import Trial
from lightning_rerank.settings.run import Head

A = TypeVar("A", bound=AttentionScorer)

_CUTOFF = 10

log = logging.getLogger(__name__)


def tune(scorer: A, trial: Trial) -> tuple[A, dict[str, Any]]:
    evidence = Evidence(trial.scratch, trial.qrels, trial.gather)
    trial.read(scorer.bound(every_pass=True, by_head=scorer.heads == "auto"), evidence.add)
    tried = choose(scorer, trial.base.heads, evidence)
    best, _ = tried[0]
    log.info(f"Chose {_describe(best, len(trial.base.heads))}.")
    by_lambda = sorted((each.lambda_in_use, quality) for each, quality in tried)
    calibration = {"lambda": best.lambda_, "by_lambda": {str(k): v for k, v in by_lambda}}
    return best, {"heads": best.heads} | (calibration if best.calibrate else {})


def choose(settings: A, heads: Sequence[Head], evidence: "Evidence") -> list[tuple[A, float]]:
    """For each λ that is open, the settings with its best heads, and their quality. Best first.

    As in QRHead, heads are kept by how well they rank alone. `heads` are all the model's.
    """
    is_open = settings.calibrate and settings.lambda_ == "auto"
    untuned, results = settings.lambda_in_use, []
    # Of equals, the one nearest to the untuned λ wins.
    for lambda_ in sorted(LAMBDAS, key=lambda each: abs(each - untuned)) if is_open else [untuned]:
        tried, kept = replace(settings, lambda_=lambda_), None
        if settings.heads == "auto":
            alone = evidence.quality_of_each(tried.mix)
            kept = sorted(nlargest(settings.keep, range(len(heads)), key=alone.__getitem__))
            tried = replace(tried, heads=[heads[index] for index in kept])
        results.append((tried, evidence.quality(tried.mix, kept)))
    return sorted(results, key=lambda result: -result[1])


def _describe(settings: AttentionScorer, available: int) -> str:
    calibration = f"λ = {settings.lambda_}" if settings.calibrate else "no calibration"
    if not (heads := settings.chosen_heads):
        return f"{calibration}, with all the heads"
    return f"{calibration}, with {len(heads)} of {available} heads, up to layer {max(heads)[0]}"


class _Entry(NamedTuple):
    file: Path
    passages: Sequence[Tokens]
    gains: Tensor


class Evidence:
    """Kept in `folder`, as it takes 12 bytes for each head and token.

    Sums over passages would not do: which tokens are outliers depends on the heads and on λ.
    Each rank holds its own prompts. Qualities are the mean nDCG@10 over those of all.
    """

    def __init__(self, folder: Path, qrels: Qrels, gather: Callable[[Any], list[Any]]) -> None:
        self._folder = folder
        self._qrels = qrels
        self._gather = gather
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

        parts = self._gather(lambda: [ndcg(entry).numpy() for entry in self._entries])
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
