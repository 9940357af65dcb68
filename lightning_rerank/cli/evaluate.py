"""The `evaluate` command."""

import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig

from lightning_rerank.cli import output
from lightning_rerank.cli.checkpoint import adopt_checkpoint
from lightning_rerank.cli.config import read_config, resolved, typed_keys
from lightning_rerank.cli.config_file import ConfigFile, is_run_folder
from lightning_rerank.cli.evaluation_folders import default_folder, name_tests, place
from lightning_rerank.cli.ranks import on_every_rank
from lightning_rerank.cli.sweep import SweepJob
from lightning_rerank.data.lists import Run
from lightning_rerank.data.trec import read_run, write_run
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import check_measures
from lightning_rerank.evaluation.testset import TestSet, read_test_set
from lightning_rerank.settings.evaluation import EvaluationSettings

if TYPE_CHECKING:
    from lightning_rerank.distributed.world import World

__all__ = ["TestSet", "default_folder", "evaluate", "log_results", "main", "read_test_set"]

log = logging.getLogger(__name__)


def main(config: DictConfig, job: SweepJob | None) -> None:
    if typed_keys() & {"data.train", "data.val"} and not config.data.test:
        raise InputError(
            "evaluate ranks the file that data.test= names, not data.train or data.val"
        )
    config.data.train = config.data.val = None  # An experiment may demand them, for training.
    settings, _ = read_config(config, EvaluationSettings)
    folder, _ = place(settings, name_tests([settings]), config, job)
    check_measures(settings.metrics, **settings.measuring)
    if is_run_folder(folder):
        raise InputError(f"{folder} holds a training run: evaluate into another output_dir=")
    results = [output.METRICS_FILE] if settings.run else [output.METRICS_FILE, "run.trec"]
    output.refuse_to_overwrite(folder, results, settings)

    run = read_run(settings.run) if settings.run else None
    test = read_test_set(settings, run)
    if run is not None:
        _upload(_save_scores(settings, test, run, folder), settings, folder, resolved(config))
        return
    adopt_checkpoint(config)
    settings, _ = read_config(config, EvaluationSettings)
    on_every_rank(partial(_evaluate, settings, test, folder, resolved(config)), settings.trainer)


def _evaluate(
    settings: EvaluationSettings, test: TestSet, folder: Path, config: ConfigFile, world: "World"
) -> None:
    metrics = evaluate(settings, test, folder, world)
    world.on_first(lambda: _upload(metrics, settings, folder, config))


def evaluate(
    settings: EvaluationSettings, test: TestSet, folder: Path, world: "World"
) -> dict[str, Any]:
    """Reranks on every rank, and returns the metrics."""
    # Scoring an existing run needs no model, and this takes seconds to import.
    from lightning_rerank.evaluation.ranking import rerank_test_set

    world.on_first(lambda: folder.mkdir(parents=True, exist_ok=True))  # Fails before the work.
    ranker = settings.checkpoint or f"{settings.model.name}, untrained"
    log.info(f"Reranking {settings.data.test or 'the embedded test data'} with {ranker}.")
    run = rerank_test_set(test.lists, settings, world)

    def save() -> dict[str, Any]:
        (folder / output.METRICS_FILE).unlink(missing_ok=True)
        write_run(folder / "run.trec", run)
        return _save_scores(settings, test, run, folder)

    return world.on_first(save)


def _save_scores(
    settings: EvaluationSettings, test: TestSet, run: Run, folder: Path
) -> dict[str, Any]:
    from lightning_rerank.cli.evaluation_results import save_scores  # It imports SciPy.

    return save_scores(settings, test, run, folder)


def _upload(
    metrics: dict[str, Any], settings: EvaluationSettings, folder: Path, config: ConfigFile
) -> None:
    if metrics and settings.logger.name == "wandb":
        from lightning_rerank.cli.wandb_run import wandb_run

        with wandb_run(settings.logger, folder, config) as run:
            log_results(run, metrics)


def log_results(run: Any, metrics: dict[str, Any]) -> None:
    for side in metrics.keys() & {"first_stage", "reranked"}:
        run.log({f"{side}/{name}": value for name, value in metrics[side].items()})
