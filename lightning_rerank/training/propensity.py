"""Measuring position bias: where a model ranks what stood at each position of a shuffled list."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.progress import track

from lightning_rerank.data.augmentation import draw_sublist
from lightning_rerank.data.lists import RankingList
from lightning_rerank.distributed.world import World
from lightning_rerank.losses import Propensity
from lightning_rerank.scorers import Scorer
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import score_lists
from lightning_rerank.training.targets import padded


def estimate_offline(learner: Any, data: Any, world: World, precision: str | int) -> None:
    """Runs the reference model, which is freed before the one in training loads."""
    ips, seed, lists = learner.loss.settings.ips, learner.seed, data.splits[0]
    model, propensity = learner.blueprint, learner.objective.propensity
    if ips.reference:
        model = world.together(lambda: Blueprint.from_folder(ips.reference, learner.blueprint.kind))
    reference = model.for_inference(
        world.device, model.base.choose_hardware(world.device, precision).precision
    )
    chosen = np.random.default_rng(seed).permutation(len(lists))[: ips.queries]
    own = chosen[world.rank :: world.size]
    for index in track(own, "Estimating propensities", disable=not world.is_first):
        rng = np.random.default_rng([seed, index])
        ranking = draw_sublist(lists[index], data.settings.list_size, rng)
        shuffled = [ranking.take(rng.permutation(len(ranking))) for _ in range(ips.shuffles)]
        observe(propensity, reference, shuffled)
    add_up(propensity, world)


def observe(propensity: Propensity, scorer: Scorer, lists: Sequence[RankingList]) -> None:
    if lists:
        propensity.observe(*padded(score_lists(scorer, lists), propensity.observed.device))


def add_up(propensity: Propensity, world: World) -> None:
    propensity.pending = world.sum(propensity.pending)
    propensity.step()
