"""The `evaluate` command."""

import logging
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import rich
from omegaconf import DictConfig

from lightning_rerank.cli import output
from lightning_rerank.cli.config import read_config, typed_keys
from lightning_rerank.cli.run_folder import is_run_folder
from lightning_rerank.data.lists import Qrels, RankingList, Run
from lightning_rerank.data.splits import read_split
from lightning_rerank.data.trec import check_run_ids, read_qrels, read_run, write_run
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import check_measures, first_stage_run, judgements
from lightning_rerank.evaluation.summary import as_table, summarise
from lightning_rerank.settings.evaluation import EvaluationSettings

if TYPE_CHECKING:
    from lightning_rerank.model.saving import RerankerSpec

log = logging.getLogger(__name__)


def main(config: DictConfig) -> None:
    if typed_keys() & {"data.train", "data.val"} and not config.data.test:
        raise InputError(
            "evaluate ranks the file that data.test= names, not data.train or data.val"
        )
    config.data.train = config.data.val = None  # An experiment may demand them, for training.
    settings, _ = read_config(config, EvaluationSettings)
    evaluate(settings, output.choose_folder(settings, default_folder(settings)), config)


def evaluate(settings: EvaluationSettings, folder: Path, config: DictConfig) -> None:
    check_measures(settings.metrics)
    if is_run_folder(folder):
        raise InputError(f"{folder} holds a training run: evaluate into another output_dir=")
    results = [output.METRICS_FILE] if settings.run else [output.METRICS_FILE, "run.trec"]
    output.refuse_to_overwrite(folder, results, settings)

    run = read_run(settings.run) if settings.run else None
    lists, qrels, against = _read_test_set(settings, run)
    if run is not None and not any(qid in run for qid in qrels):
        raise InputError(f"No query in {settings.run} has labels: set data.qrels to its qrels")
    if run is None:
        run = _rerank(settings, lists, folder)
        (folder / output.METRICS_FILE).unlink(missing_ok=True)
        write_run(folder / "run.trec", run)
    if not qrels:
        log.info(f"Wrote {folder / 'run.trec'}. There are no labels to score it against.")
        return

    runs = ({"first_stage": first_stage_run(lists)} if lists else {}) | {"reranked": run}
    metrics = summarise(runs, qrels, settings.metrics) | {"against": against}
    output.write_metrics(folder, metrics | {"settings": _provenance(settings)})
    _report(metrics, run, qrels, folder)
    if settings.logger.name == "wandb":
        _upload(metrics, settings, folder, config)


def default_folder(settings: EvaluationSettings) -> Path:
    source = settings.data.test or settings.data.qrels or "stdlib"
    name = Path(Path(source).name.removesuffix(".gz")).stem
    if settings.order != "original":
        name += f"-{settings.order}"
    if settings.data.limit:
        name += f"-first{settings.data.limit}"
    if settings.checkpoint:
        return Path(settings.checkpoint).expanduser().absolute().parent / "eval" / name
    ranker = Path(settings.run or settings.model.name).absolute()
    # Our own runs and models all have the same names.
    label = (
        f"{ranker.parent.name}-{ranker.name}"
        if ranker.name in ("run.trec", "model")
        else ranker.name
    )
    return Path("outputs", label, "eval", name)


def _provenance(settings: EvaluationSettings) -> dict[str, Any]:
    data = {key: getattr(settings.data, key) for key in ("test", "qrels", "limit")}
    keys = ("run",) if settings.run else ("checkpoint", "order", "depth", "schedule", "seed")
    return data | {key: msgspec.to_builtins(getattr(settings, key)) for key in keys}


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


def _rerank(settings: EvaluationSettings, lists: list[RankingList], folder: Path) -> Run:
    check_run_ids(lists)
    # Scoring an existing run needs no model, and these take seconds to import.
    from lightning_rerank.evaluation.ranking import rerank_test_set
    from lightning_rerank.scorers.blueprint import Blueprint

    if settings.checkpoint:
        blueprint = Blueprint.from_folder(settings.checkpoint, settings.data.max_passage_tokens)
        _refuse_other_model(settings, blueprint.spec)
    else:
        blueprint = Blueprint.from_settings(settings)
    folder.mkdir(parents=True, exist_ok=True)  # If this fails, let it be before the work.
    ranker = settings.checkpoint or f"{settings.model.name}, untrained"
    log.info(f"Reranking {settings.data.test or 'the embedded test data'} with {ranker}.")
    return rerank_test_set(blueprint, lists, settings)


def _refuse_other_model(settings: EvaluationSettings, spec: "RerankerSpec") -> None:
    typed, name = typed_keys(), settings.model.name
    if any(key.startswith("scorer") for key in typed) and settings.scorer != spec.scorer:
        raise InputError(f"{settings.checkpoint} has its own scorer and prompt: drop scorer=")
    same_base = spec.base_model in (name, str(Path(name).expanduser().resolve()))
    if typed & {"model", "model.name"} and not same_base:
        raise InputError(f"{settings.checkpoint} has its own base model: drop model=")


def _report(metrics: dict[str, Any], run: Run, qrels: Qrels, folder: Path) -> None:
    rich.print(as_table(metrics))
    log.info(f"Means over {len(qrels)} queries, against {metrics['against']}. Saved in {folder}")
    if not any(docid in qrels[qid] for qid in run.keys() & qrels.keys() for docid in run[qid]):
        log.warning("No document in the run is judged. Do the qrels use the same docids?")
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
