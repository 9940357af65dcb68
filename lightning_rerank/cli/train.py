"""The `train` command."""

import logging
from pathlib import Path

import rich
from msgspec.structs import asdict
from omegaconf import DictConfig

from lightning_rerank.cli import output
from lightning_rerank.cli.config import read_config
from lightning_rerank.cli.evaluate import default_folder, evaluate
from lightning_rerank.cli.run_folder import check_run_folder, start_afresh
from lightning_rerank.data.splits import read_split, read_training_splits
from lightning_rerank.data.trec import check_run_ids
from lightning_rerank.evaluation.summary import as_table
from lightning_rerank.settings.evaluation import EvaluationSettings
from lightning_rerank.settings.run import RunSettings

log = logging.getLogger(__name__)


def main(config: DictConfig) -> None:
    settings, loss = read_config(config, RunSettings)
    folder = output.choose_folder(settings, Path("outputs", settings.name))
    check_run_folder(folder, settings)
    train, val = read_training_splits(settings.data, settings.seed)
    test = read_split(settings.data, "test").lists if settings.data.test else []
    check_run_ids(test)

    # These take seconds to import, which a mistake in the settings or the data should not cost.
    from lightning_rerank.cli.loggers import open_logger
    from lightning_rerank.cli.objective import build_objective
    from lightning_rerank.training.fit import Training

    objective, settings = build_objective(loss, settings)
    training = Training(settings, train, val, objective)
    training.check_rankable(test)

    folder.mkdir(parents=True, exist_ok=True)
    with open_logger(settings.logger, folder, config) as logger:
        module = training.load(folder)
        start_afresh(folder, config)  # Last, so that a run that cannot start costs nothing.
        metrics = training.fit(module, folder, logger)
    output.write_metrics(folder, metrics)
    log.info(
        f"The best model, from step {metrics['best_step']}, is {folder / 'model'}. Validation:"
    )
    rich.print(as_table(metrics))
    if test:
        testing = _test_settings(settings, folder)
        evaluate(testing, default_folder(testing), config)


def _test_settings(settings: RunSettings, folder: Path) -> EvaluationSettings:
    return EvaluationSettings(
        **asdict(settings),
        checkpoint=str(folder / "model"),
        run=None,
        order="original",
        metrics=["nDCG@10"],
    )
