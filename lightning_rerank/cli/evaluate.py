"""The `evaluate` command."""

import logging
from itertools import islice
from pathlib import Path
from typing import Any

import rich
from omegaconf import DictConfig

from lightning_rerank.cli import output
from lightning_rerank.cli.config import read_config, typed_keys
from lightning_rerank.data.lists import Qrels, RankingList, Run
from lightning_rerank.data.splits import read_split
from lightning_rerank.data.trec import check_run_ids, read_qrels, read_run, write_run
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import check_measures, first_stage_run, judgements
from lightning_rerank.evaluation.summary import as_table, summarise
from lightning_rerank.settings import EvaluationSettings

log = logging.getLogger(__name__)


def main(config: DictConfig) -> None:
    config.data.train = config.data.val = None  # An experiment may demand them, for training.
    evaluate(read_config(config, EvaluationSettings)[0], config)


def evaluate(settings: EvaluationSettings, config: DictConfig) -> None:
    check_measures(settings.metrics)
    folder = output.choose_folder(settings, _default_folder(settings))
    if (folder / "checkpoints").exists():
        raise InputError(f"{folder} holds a training run: evaluate into another output_dir=")
    results = [output.METRICS_FILE] if settings.run else [output.METRICS_FILE, "run.trec"]
    output.refuse_to_overwrite(folder, results, settings)

    run = read_run(settings.run) if settings.run else None
    lists, qrels, against = _read_test_set(settings, run)
    if run is not None and not any(qid in run for qid in qrels):
        raise InputError(f"No query in {settings.run} has labels: set data.qrels to its qrels")
    folder.mkdir(parents=True, exist_ok=True)
    if run is None:
        run = _rerank(settings, lists)
        (folder / output.METRICS_FILE).unlink(missing_ok=True)
        write_run(folder / "run.trec", run)
    if not qrels:
        log.info(f"Wrote {folder / 'run.trec'}. There are no labels to score it against.")
        return

    runs = ({"first_stage": first_stage_run(lists)} if lists else {}) | {"reranked": run}
    metrics = summarise(runs, qrels, settings.metrics) | {"against": against}
    if not settings.run:
        metrics["order"] = settings.order
    output.write_metrics(folder, metrics)
    _report(metrics, run, qrels, folder)
    if settings.logger.name == "wandb":
        _upload(metrics, settings, folder, config)


def _default_folder(settings: EvaluationSettings) -> Path:
    source = settings.data.test or settings.data.qrels or "stdlib"
    name = Path(Path(source).name.removesuffix(".gz")).stem
    if settings.order != "original":
        name += f"-{settings.order}"
    if settings.checkpoint:
        return Path(settings.checkpoint, "..").expanduser().resolve() / "eval" / name
    return Path("outputs", Path(settings.run or settings.model.name).name, "eval", name)


def _read_test_set(
    settings: EvaluationSettings, run: Run | None
) -> tuple[list[RankingList], Qrels, str]:
    """The first stage's lists, what to score against, and what that is in words."""
    data = settings.data
    if run is not None and data.qrels and not data.test:
        qrels = read_qrels(data.qrels)
        if data.limit:
            qrels = {qid: qrels[qid] for qid in islice(run, data.limit) if qid in qrels}
        return [], qrels, "the full qrels"
    split = read_split(data, "test")
    against = "the labels inside the lists" if split.qrels is None else "the full qrels"
    return split.lists, judgements(*split), against


def _rerank(settings: EvaluationSettings, lists: list[RankingList]) -> Run:
    check_run_ids(lists)
    # Scoring an existing run needs no model, and these take seconds to import.
    from lightning_rerank.evaluation.ranking import rerank_test_set
    from lightning_rerank.scorers.blueprint import Blueprint

    if not settings.checkpoint:
        log.info(f"No checkpoint= given: ranking with {settings.model.name} as it is.")
        return rerank_test_set(Blueprint.from_settings(settings), lists, settings)

    blueprint = Blueprint.from_folder(settings.checkpoint, settings.data.max_passage_tokens)
    typed, spec, name = typed_keys(), blueprint.spec, settings.model.name
    if any(key.startswith("scorer") for key in typed) and settings.scorer != spec.scorer:
        raise InputError(f"{settings.checkpoint} has its own scorer and prompt: drop scorer=")
    same_base = spec.base_model in (name, str(Path(name).expanduser().resolve()))
    if typed & {"model", "model.name"} and not same_base:
        raise InputError(f"{settings.checkpoint} has its own base model: drop model=")
    return rerank_test_set(blueprint, lists, settings)


def _report(metrics: dict[str, Any], run: Run, qrels: Qrels, folder: Path) -> None:
    rich.print(as_table(metrics))
    log.info(f"Means over {len(qrels)} queries, against {metrics['against']}. Saved in {folder}")
    if unranked := len(qrels.keys() - run.keys()):
        log.warning(f"{unranked} of them are not in the run, and count as zero.")
    if unjudged := len(run.keys() - qrels.keys()):
        log.warning(f"{unjudged} other queries in the run are not scored.")


def _upload(
    metrics: dict[str, Any], settings: EvaluationSettings, folder: Path, config: DictConfig
) -> None:
    from lightning_rerank.cli.loggers import open_logger

    with open_logger(settings.logger, folder, config) as logger:
        for side in metrics.keys() & {"first_stage", "reranked"}:
            logger.log_metrics({f"{side}/{name}": value for name, value in metrics[side].items()})
