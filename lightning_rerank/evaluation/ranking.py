"""Reranking a test set into a run."""

from collections.abc import Sequence

from lightning_rerank.data.augmentation import reorder
from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.distributed.reranking import rerank_together
from lightning_rerank.distributed.world import World
from lightning_rerank.ranking.method import Method
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.settings.evaluation import EvaluationSettings


def rerank_test_set(
    lists: Sequence[RankingList], settings: EvaluationSettings, world: World
) -> Run:
    depth, trainer, model = settings.depth, settings.trainer, settings.model
    blueprint = Blueprint.from_settings(settings)
    spec = blueprint.spec
    method = Method(settings.schedule, spec.scorer, spec.list_size, settings.seed, blueprint.layout)
    method.check(lists, depth)
    scorer = blueprint.for_inference(
        world.device,
        trainer.precision,
        fast=model.fast,
        tokens_per_pass=model.tokens_per_pass,
    )
    shown = [reorder(ranking, settings.order, settings.seed, depth) for ranking in lists]
    return rerank_together(shown, scorer, method, depth, world, "Reranking")
