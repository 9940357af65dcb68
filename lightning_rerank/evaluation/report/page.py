"""`report.html`: one page that needs no other file, and runs no script."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.audit.embedding import can_embed
from lightning_rerank.evaluation.report.examples import largest_changes
from lightning_rerank.evaluation.report.overview import Overview
from lightning_rerank.evaluation.report.plots import Plot
from lightning_rerank.evaluation.report.tables import main_tables, segment_tables


def write_page(
    path: Path, sections: Sequence[tuple[Evaluation, list[Plot]]], overview: Overview | None = None
) -> None:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["inline"] = _inline
    settings = sections[0][0].settings
    page = environment.get_template("report.html.jinja").render(
        ranker=settings.run or settings.checkpoint or f"{settings.model.name}, untrained",
        sections=sections,
        overview=overview,
        tables_of=main_tables,
        segments_of=segment_tables,
        changes_in=largest_changes,
        can_embed=can_embed(),
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _inline(png: Path) -> str:
    return f"data:image/png;base64,{b64encode(png.read_bytes()).decode()}"
