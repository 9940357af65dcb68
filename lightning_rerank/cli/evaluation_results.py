"""Saving and printing an evaluation's results."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rich.console import Console

from lightning_rerank.basis import Basis
from lightning_rerank.cli import output
from lightning_rerank.cli.evaluation_files import (
    REPORT_FILE,
    SPREADSHEET_FILE,
    TABLE_FILE,
    ledger_of,
    results_in,
    run_file_name,
)
from lightning_rerank.data.trec import write_run
from lightning_rerank.disk import scratch
from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.names import METRICS_FILE, RUN_FILE
from lightning_rerank.evaluation.per_query import write_per_query
from lightning_rerank.evaluation.report.overview import Overview
from lightning_rerank.evaluation.report.page import write_page
from lightning_rerank.evaluation.report.plots import Plot, save_plots
from lightning_rerank.evaluation.report.table import Table, printable
from lightning_rerank.evaluation.report.tables import main_tables, per_query_rows
from lightning_rerank.evaluation.saved_work import remove_saved_work
from lightning_rerank.evaluation.spreadsheet import write_csv
from lightning_rerank.ledger import Draft, publish

log = logging.getLogger(__name__)


def save_results(
    evaluations: Mapping[Path, Evaluation], bases: Mapping[Path, Basis], whole: Path
) -> dict[Path, dict[str, Any]]:
    """Returns the metrics by folder. Earlier results stay until all the new ones are written."""
    settings = next(iter(evaluations.values())).settings
    scored = {folder: each for folder, each in evaluations.items() if each.test.qrels}
    metrics = {folder: each.metrics() for folder, each in scored.items()}
    with ExitStack() as cleanup:
        drafts = {each: cleanup.enter_context(scratch(each)) for each in {whole, *evaluations}}
        for folder, evaluation in evaluations.items():
            _write_runs(evaluation, drafts[folder])
            bases[folder].write(drafts[folder])
        sections = [(each, _write_details(each, drafts[folder])) for folder, each in scored.items()]
        overview = None
        if scored and len(evaluations) > 1:
            overview = Overview({each.name: each.scores for each in scored.values()})
            write_csv(drafts[whole] / TABLE_FILE, overview.records())
            if settings.report:
                write_page(drafts[whole] / REPORT_FILE, sections, overview)
        for folder, values in metrics.items():
            output.write_metrics(drafts[folder], values)
        # With run=, any of the folder's runs may be the very one that is being scored.
        moves = {
            ledger_of(folder): Draft(draft, results_in(folder, with_runs=not settings.run))
            for folder, draft in drafts.items()
        }
        publish(moves, marker=METRICS_FILE)
    remove_saved_work(whole)

    for folder, evaluation in evaluations.items():
        _print(evaluation, folder, is_one_of_several=overview is not None)
    if overview:
        _show([overview.table()])
        print(overview.verdict)
        log.info(f"The table of all the test sets is in {whole}")
    return metrics


def _write_runs(evaluation: Evaluation, folder: Path) -> None:
    for number, (label, reranking) in enumerate(evaluation.outcome.rerankings.items()):
        write_run(folder / run_file_name(number, label), reranking.run)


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
