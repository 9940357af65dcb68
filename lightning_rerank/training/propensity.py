"""Measuring position bias: where a model ranks what stood at each position of a shuffled list."""

from collections.abc import Sequence

import numpy as np
from rich.progress import track
from torch import Tensor

from lightning_rerank.data.augmentation import draw_sublist
from lightning_rerank.data.lists import RankingList
from lightning_rerank.distributed.sharding import in_lockstep
from lightning_rerank.distributed.world import World
from lightning_rerank.losses import Propensity
from lightning_rerank.scorers.scorer import Scorer, score_lists
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.training.passes import Pass
from lightning_rerank.training.targets import padded


class OnlineEstimate:
    """Follows the model that is being trained. Does nothing unless `loss.propensity=online`."""

    def __init__(
        self, propensity: Propensity | None, scorer: Scorer, settings: RunSettings, world: World
    ) -> None:
        self._propensity = propensity if settings.loss.propensity == "online" else None
        self._scorer = scorer
        self._world = world
        self._seed = settings.seed
        # In first-stage order, position bias cannot be told from relevance.
        self._needs_shuffles = settings.augmentation.name == "none"

    def observe(self, scores: Tensor, mask: Tensor) -> None:
        if self._propensity is not None and not self._needs_shuffles:
            self._propensity.observe(scores.detach(), mask)

    def finish_step(self, passes: Sequence[Pass], step: int) -> None:
        if self._propensity is None:
            return
        if self._needs_shuffles:
            shuffled = [
                _shuffle(ranking, self._seed, step, place)
                for each in passes
                for ranking, place in zip(each.lists, each.places, strict=False)
            ]
            with in_lockstep(self._scorer.backbone, self._world):
                _observe(self._propensity, self._scorer, shuffled)
        _add_up(self._propensity, self._world)


def estimate_offline(
    propensity: Propensity,
    reference: Scorer,
    lists: Sequence[RankingList],
    settings: RunSettings,
    world: World,
) -> None:
    ips, seed = settings.loss.ips, settings.seed
    chosen = np.random.default_rng(seed).permutation(len(lists))[: ips.queries]
    own = chosen[world.rank :: world.size]
    for index in track(own, "Estimating propensities", disable=not world.is_first):
        rng = np.random.default_rng([seed, index])
        ranking = draw_sublist(lists[index], settings.data.list_size, rng)
        shuffled = [ranking.take(rng.permutation(len(ranking))) for _ in range(ips.shuffles)]
        _observe(propensity, reference, shuffled)
    _add_up(propensity, world)


def _shuffle(ranking: RankingList, *key: int) -> RankingList:
    return ranking.take(np.random.default_rng(key).permutation(len(ranking)))


def _observe(propensity: Propensity, scorer: Scorer, lists: Sequence[RankingList]) -> None:
    if lists:
        propensity.observe(*padded(score_lists(scorer, lists), propensity.observed.device))


def _add_up(propensity: Propensity, world: World) -> None:
    propensity.pending = world.sum(propensity.pending)
    propensity.step()
