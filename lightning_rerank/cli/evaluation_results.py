"""Saving and printing an evaluation's results."""

import logging
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from lightning_rerank.cli import output
from lightning_rerank.cli.evaluation_folders import (
    REPORT_FILE,
    SPREADSHEET_FILE,
    TABLE_FILE,
    UNFINISHED,
    result_files,
)
from lightning_rerank.data.trec import write_run
from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.names import RUN_FILE
from lightning_rerank.evaluation.per_query import write_per_query
from lightning_rerank.evaluation.report.overview import Overview
from lightning_rerank.evaluation.report.page import write_page
from lightning_rerank.evaluation.report.plots import Plot, plot_files, save_plots
from lightning_rerank.evaluation.report.table import Table, printable
from lightning_rerank.evaluation.report.tables import main_tables, per_query_rows
from lightning_rerank.evaluation.saved_work import SAVED_WORK
from lightning_rerank.evaluation.spreadsheet import write_csv

log = logging.getLogger(__name__)


def save_results(evaluations: Mapping[Path, Evaluation], whole: Path) -> dict[Path, dict[str, Any]]:
    """Returns the metrics by folder. Until all is written, the same command can do it again."""
    folders, settings = {whole, *evaluations}, next(iter(evaluations.values())).settings
    for folder in folders:
        _clear(folder, result_files(folder, settings))
    for folder, evaluation in evaluations.items():
        _write_runs(evaluation, folder)
    scored = {folder: each for folder, each in evaluations.items() if each.test.qrels}
    sections = [(each, _write_details(each, folder)) for folder, each in scored.items()]
    overview = None
    if scored and len(evaluations) > 1:
        overview = Overview({each.name: each.scores for each in scored.values()})
        write_csv(whole / TABLE_FILE, overview.records())
        if settings.report:
            write_page(whole / REPORT_FILE, sections, overview)
    metrics = {folder: each.metrics() for folder, each in scored.items()}
    for folder, values in metrics.items():
        output.write_metrics(folder, values)
    for folder in folders:
        (folder / UNFINISHED).unlink()
    shutil.rmtree(whole / SAVED_WORK, ignore_errors=True)

    for folder, evaluation in evaluations.items():
        _print(evaluation, folder, is_one_of_several=overview is not None)
    if overview:
        _show([overview.table()])
        print(overview.verdict)
        log.info(f"The table of all the test sets is in {whole}")
    return metrics


def _clear(folder: Path, results: list[str]) -> None:
    """What an earlier evaluation wrote must not pass for this one's."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / UNFINISHED).touch()
    for file in (*(folder / name for name in results), *plot_files(folder)):
        file.unlink(missing_ok=True)


def _write_runs(evaluation: Evaluation, folder: Path) -> None:
    for number, (label, reranking) in enumerate(evaluation.outcome.rerankings.items()):
        name = re.sub(r"\W+", "-", label)[-60:].strip("-")
        write_run(folder / (f"method-{number}-{name}.trec" if number else RUN_FILE), reranking.run)


def _write_details(evaluation: Evaluation, folder: Path) -> list[Plot]:
    write_per_query(folder, evaluation.values)
    write_csv(folder / SPREADSHEET_FILE, per_query_rows(evaluation))
    if not evaluation.settings.report:
        return []
    plots = save_plots(evaluation, folder)
    write_page(folder / REPORT_FILE, [(evaluation, plots)])
    return plots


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
