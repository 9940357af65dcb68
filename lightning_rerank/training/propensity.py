"""Measuring position bias: where a model ranks what stood at each position of a shuffled list."""

from collections.abc import Sequence

import numpy as np
from rich.progress import track

from lightning_rerank.data.augmentation import draw_sublist
from lightning_rerank.data.lists import RankingList
from lightning_rerank.losses import Propensity
from lightning_rerank.scorers.scorer import Scorer, score_lists
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.training.targets import padded


def observe_shuffles(
    propensity: Propensity, scorer: Scorer, lists: Sequence[RankingList], seed: Sequence[int]
) -> None:
    rng = np.random.default_rng(seed)
    shuffled = [ranking.take(rng.permutation(len(ranking))) for ranking in lists]
    scores = score_lists(scorer, shuffled)
    propensity.observe(*padded(scores, propensity.omega.device))


def estimate_offline(
    propensity: Propensity, reference: Scorer, lists: Sequence[RankingList], settings: RunSettings
) -> None:
    ips, rng = settings.loss.ips, np.random.default_rng(settings.seed)
    for index in track(rng.permutation(len(lists))[: ips.queries], "Estimating propensities"):
        ranking = draw_sublist(lists[index], settings.data.list_size, rng)
        observe_shuffles(propensity, reference, [ranking] * ips.shuffles, [settings.seed, index])
    propensity.step()
