"""Reranking a test set into a run."""

from collections.abc import Sequence
from functools import partial

from rich.progress import MofNCompleteColumn, Progress

from lightning_rerank.data.augmentation import reorder
from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.ranking.driver import as_run, count_requests, rerank
from lightning_rerank.ranking.schedules import choose_schedule
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import score_lists
from lightning_rerank.settings.evaluation import EvaluationSettings


def rerank_test_set(
    blueprint: Blueprint, lists: Sequence[RankingList], settings: EvaluationSettings
) -> Run:
    depth, trainer, model = settings.depth, settings.trainer, settings.model
    schedule = choose_schedule(settings.schedule, blueprint.spec.scorer, blueprint.spec.list_size)
    blueprint.layout.check([ranking.top(depth) for ranking in lists], schedule.width(depth))
    scorer = blueprint.for_inference(
        trainer.accelerator,
        trainer.precision,
        fast=model.fast,
        tokens_per_pass=model.tokens_per_pass,
    )
    shown = [reorder(ranking, settings.order, settings.seed, depth) for ranking in lists]
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn()) as progress:
        task = progress.add_task("Reranking", total=count_requests(shown, schedule, depth))
        score = partial(score_lists, scorer, advance=partial(progress.advance, task))
        return as_run(shown, rerank(shown, score, schedule, depth))
