"""The `evaluate` command."""

import logging
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import rich
from omegaconf import DictConfig

from lightning_rerank.cli import output
from lightning_rerank.cli.checkpoint import adopt_checkpoint
from lightning_rerank.cli.config import read_config, resolved, typed_keys
from lightning_rerank.cli.config_file import ConfigFile, is_run_folder
from lightning_rerank.cli.ranks import on_every_rank
from lightning_rerank.cli.sweep import SweepJob
from lightning_rerank.data.lists import Qrels, RankingList, Run
from lightning_rerank.data.splits import read_split
from lightning_rerank.data.trec import check_run_ids, read_qrels, read_run, write_run
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import check_measures, first_stage_run, judgements
from lightning_rerank.evaluation.summary import as_table, summarise
from lightning_rerank.settings.evaluation import EvaluationSettings

if TYPE_CHECKING:
    from lightning_rerank.distributed.world import World

log = logging.getLogger(__name__)


class TestSet(NamedTuple):
    lists: list[RankingList]
    qrels: Qrels
    against: str
    """What `qrels` are, in words."""


def main(config: DictConfig, job: SweepJob | None) -> None:
    if typed_keys() & {"data.train", "data.val"} and not config.data.test:
        raise InputError(
            "evaluate ranks the file that data.test= names, not data.train or data.val"
        )
    config.data.train = config.data.val = None  # An experiment may demand them, for training.
    settings, _ = read_config(config, EvaluationSettings)
    folder = output.choose_folder(settings, default_folder(settings), job)
    check_measures(settings.metrics)
    if is_run_folder(folder):
        raise InputError(f"{folder} holds a training run: evaluate into another output_dir=")
    results = [output.METRICS_FILE] if settings.run else [output.METRICS_FILE, "run.trec"]
    output.refuse_to_overwrite(folder, results, settings)

    run = read_run(settings.run) if settings.run else None
    test = read_test_set(settings, run)
    if run is not None:
        if not any(qid in run for qid in test.qrels):
            raise InputError(f"No query in {settings.run} has labels: set data.qrels to its qrels")
        _upload(_score(settings, test, run, folder), settings, folder, resolved(config))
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
        return _score(settings, test, run, folder)

    return world.on_first(save)


def _score(settings: EvaluationSettings, test: TestSet, run: Run, folder: Path) -> dict[str, Any]:
    if not test.qrels:
        log.info(f"Wrote {folder / 'run.trec'}. There are no labels to score it against.")
        return {}
    runs = ({"first_stage": first_stage_run(test.lists)} if test.lists else {}) | {"reranked": run}
    metrics = summarise(runs, test.qrels, settings.metrics) | {"against": test.against}
    output.write_metrics(folder, metrics | {"settings": _provenance(settings)})
    _report(metrics, run, test.qrels, folder)
    return metrics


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


def read_test_set(settings: EvaluationSettings, run: Run | None = None) -> TestSet:
    data = settings.data
    if run is not None and data.qrels and not data.test:
        qrels = read_qrels(data.qrels)
        if data.limit:
            qrels = {qid: qrels[qid] for qid in islice(run, data.limit) if qid in qrels}
        return TestSet([], qrels, "the full qrels")
    split = read_split(data, "test")
    against = "the labels inside the lists" if split.qrels is None else "the full qrels"
    if run is None:
        check_run_ids(split.lists)
    return TestSet(split.lists, judgements(*split), against)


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
    metrics: dict[str, Any], settings: EvaluationSettings, folder: Path, config: ConfigFile
) -> None:
    if metrics and settings.logger.name == "wandb":
        from lightning_rerank.cli.wandb_run import wandb_run

        with wandb_run(settings.logger, folder, config) as run:
            log_results(run, metrics)


def log_results(run: Any, metrics: dict[str, Any]) -> None:
    for side in metrics.keys() & {"first_stage", "reranked"}:
        run.log({f"{side}/{name}": value for name, value in metrics[side].items()})
