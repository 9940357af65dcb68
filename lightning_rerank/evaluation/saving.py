"""Writing an evaluation's results."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lightning_rerank.basis import Basis
from lightning_rerank.data.trec import write_run
from lightning_rerank.disk import Draft, publish, scratch
from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.files import METRICS_FILE, write_csv, write_per_query
from lightning_rerank.evaluation.folder import (
    REPORT_FILE,
    SPREADSHEET_FILE,
    TABLE_FILE,
    ledger_of,
    results_in,
    run_file_name,
    write_metrics,
)
from lightning_rerank.evaluation.report.page import write_page
from lightning_rerank.evaluation.report.plots import Plot, save_plots
from lightning_rerank.evaluation.report.tables import Overview, per_query_rows
from lightning_rerank.evaluation.saved_work import remove_saved_work


def save_results(
    evaluations: Mapping[Path, Evaluation], bases: Mapping[Path, Basis], whole: Path
) -> tuple[dict[Path, dict[str, Any]], Overview | None]:
    """Returns the metrics by folder, and their joint table. It replaces all the files or none."""
    settings = next(iter(evaluations.values())).settings
    scored = {folder: each for folder, each in evaluations.items() if each.test.qrels}
    metrics = {folder: each.metrics() for folder, each in scored.items()}
    with ExitStack() as cleanup:
        drafts = {each: cleanup.enter_context(scratch(each)) for each in {whole, *evaluations}}
        for folder, evaluation in evaluations.items():
            for number, (label, reranking) in enumerate(evaluation.outcome.rerankings.items()):
                write_run(drafts[folder] / run_file_name(number, label), reranking.run)
        for folder, basis in bases.items():
            basis.write(drafts[folder])
        sections = [(each, _write_details(each, drafts[folder])) for folder, each in scored.items()]
        overview = None
        if scored and len(evaluations) > 1:
            overview = Overview({each.name: each.scores for each in scored.values()})
            write_csv(drafts[whole] / TABLE_FILE, overview.records())
            if settings.report:
                write_page(drafts[whole] / REPORT_FILE, sections, overview)
        for folder, values in metrics.items():
            write_metrics(drafts[folder], values)
        # With run=, any of the folder's runs may be the very one that is being scored.
        moves = {
            ledger_of(folder): Draft(draft, results_in(folder, with_runs=not settings.run))
            for folder, draft in drafts.items()
        }
        publish(moves, marker=METRICS_FILE)
    remove_saved_work(whole)
    return metrics, overview


def _write_details(evaluation: Evaluation, folder: Path) -> list[Plot]:
    write_per_query(folder, evaluation.values)
    write_csv(folder / SPREADSHEET_FILE, per_query_rows(evaluation))
    if not evaluation.settings.report:
        return []
    plots = save_plots(evaluation, folder)
    write_page(folder / REPORT_FILE, [(evaluation, plots)])
    return plots
