"""Printing what a training run or an evaluation found."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import rich
import rich.table
from rich.console import Console

from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.caveats import Caveat, marked
from lightning_rerank.evaluation.files import RERANKED, RUN_FILE, START, VALIDATED
from lightning_rerank.evaluation.report.table import Table, printable
from lightning_rerank.evaluation.report.tables import Overview, main_tables

_COLUMNS = "first stage", "reranked", "reranked, from shuffled input"

log = logging.getLogger(__name__)


def print_training(metrics: dict[str, Any]) -> None:
    caveats = msgspec.convert(metrics.get("caveats", []), list[Caveat])
    rows = {"before training": metrics | metrics[START]} if START in metrics else {}
    for measure in metrics[RERANKED]:
        table = rich.table.Table(
            measure, *(rich.table.Column(name, justify="right") for name in _COLUMNS)
        )
        for name, scores in (rows | {"model/": metrics}).items():
            table.add_row(
                name, *(marked(f"{scores[s][measure]:.4f}", caveats, s, measure) for s in VALIDATED)
            )
        rich.print(table)
    for line in filter(None, (*caveats, metrics.get("verdict"))):
        print(line, flush=True)


def print_evaluations(
    evaluations: Mapping[Path, Evaluation], overview: Overview | None, whole: Path
) -> None:
    for folder, evaluation in evaluations.items():
        _print(evaluation, folder, is_one_of_several=overview is not None)
    if overview:
        _show([overview.table()])
        print(overview.verdict)
        log.info(f"The table of all the test sets is in {whole}")


def _print(evaluation: Evaluation, folder: Path, *, is_one_of_several: bool) -> None:
    test = evaluation.test
    if not test.qrels:
        log.info(f"Wrote {folder / RUN_FILE}. There are no labels to score it against.")
        return
    if not is_one_of_several:
        _show(main_tables(evaluation))
    name = f"{evaluation.name}, tested alone: " if is_one_of_several else ""
    print(*(name + verdict for verdict in evaluation.verdicts), sep="\n", flush=True)
    log.info(f"Means over {len(test.qrels)} queries, against {test.against}. Saved in {folder}")
    for warning in evaluation.warnings:
        log.warning(printable(warning))


def _show(tables: Iterable[Table]) -> None:
    console = Console(width=None if Console().is_terminal else 120)  # A log has room for each row.
    for table in tables:
        console.print(table, "")
