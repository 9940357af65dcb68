"""The `train` command."""

import logging
import shutil
from pathlib import Path

import rich
from msgspec.structs import asdict, replace
from omegaconf import DictConfig, OmegaConf

from lightning_rerank.cli import output
from lightning_rerank.cli.config import read_config
from lightning_rerank.cli.evaluate import evaluate
from lightning_rerank.data.splits import read_split, read_training_splits
from lightning_rerank.data.trec import check_run_ids
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.summary import as_table
from lightning_rerank.settings import EvaluationSettings, RunSettings

_RESULTS = (output.METRICS_FILE, "model", "checkpoints")

log = logging.getLogger(__name__)


def main(config: DictConfig) -> None:
    settings, loss = read_config(config, RunSettings)
    folder = output.choose_folder(settings, Path("outputs", settings.name))
    _check_folder(folder, settings)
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

    _start_afresh(folder)
    OmegaConf.save(config, folder / "config.yaml", resolve=True)
    with open_logger(settings.logger, folder, config) as logger:
        metrics = training.run(folder, logger)
    output.write_metrics(folder, metrics)
    log.info(
        f"The best model, from step {metrics['best_step']}, is {folder / 'model'}. Validation:"
    )
    rich.print(as_table(metrics))
    if test:
        evaluate(_test_settings(settings, folder), config)


def _check_folder(folder: Path, settings: RunSettings) -> None:
    taken = [name for name in _RESULTS if (folder / name).exists()]
    if taken and not (folder / "config.yaml").exists():
        raise InputError(f"{folder / taken[0]} is not from a training run: set another output_dir=")
    output.refuse_to_overwrite(folder, _RESULTS, settings)
    for source in (settings.model.name, settings.loss.ips.reference):
        if source and Path(source).resolve() == (folder / "model").resolve():
            raise InputError(f"This run reads {source}, so it needs another output_dir=")


def _start_afresh(folder: Path) -> None:
    """The evaluations of a model go with it."""
    if any((folder / name).exists() for name in _RESULTS):
        (folder / output.METRICS_FILE).unlink(missing_ok=True)
        for name in ("model", "checkpoints", "eval"):
            shutil.rmtree(folder / name, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)


def _test_settings(settings: RunSettings, folder: Path) -> EvaluationSettings:
    return EvaluationSettings(
        **asdict(replace(settings, output_dir=None)),
        checkpoint=str(folder / "model"),
        run=None,
        order="original",
        metrics=["nDCG@10"],
    )
