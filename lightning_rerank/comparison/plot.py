"""Each row's scores from original and shuffled input, beside its first stage."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lightning_rerank.comparison.rows import Row
from lightning_rerank.comparison.table import SYSTEMS, Comparison
from lightning_rerank.evaluation.caveats import MARK
from lightning_rerank.evaluation.files import FIRST_STAGE, RERANKED, SHUFFLED
from lightning_rerank.evaluation.report.table import printable

# Colour, marker and height within the row. The shapes tell them apart in grey print.
_STYLES = {RERANKED: ("#0072B2", "o", -0.16), SHUFFLED: ("#D55E00", "s", 0.16)}


def plot(comparison: Comparison) -> Figure:
    labels = [_label(comparison, row) for row in comparison.rows]
    lines = max(label.count("\n") + 1 for label in labels)
    caveats = sorted({str(each) for row in comparison.rows for each in row.caveats})
    footnotes = [line for each in caveats for line in textwrap.wrap(printable(each), 130)]
    height = 1.4 + len(labels) * max(0.5, 0.2 * lines + 0.1) + 0.16 * len(footnotes)
    figure = Figure(figsize=(9, height), dpi=150, layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(comparison.rows):
        _draw_row(axes, place, row)
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_xlabel(printable(comparison.title), parse_math=False)
    if footnotes:
        figure.supxlabel("\n".join(footnotes), fontsize="small", parse_math=False)
    axes.grid(axis="x", color="0.9")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    handles, names = axes.get_legend_handles_labels()
    entries = dict(sorted(zip(names, handles, strict=True), key=lambda entry: entry[0]))
    figure.legend(entries.values(), entries, loc="outside upper right", ncols=4, frameon=False)
    return figure


def _draw_row(axes: Axes, place: int, row: Row) -> None:
    if place % 2:
        axes.axhspan(place - 0.5, place + 0.5, color="0.96", zorder=0)
    if (first_stage := row.mean(FIRST_STAGE)) is not None:
        span = [place - 0.5, place + 0.5]
        axes.plot([first_stage] * 2, span, "--", color="0.4", label=SYSTEMS[FIRST_STAGE])
    for system, (colour, marker, offset) in _STYLES.items():
        if (mean := row.mean(system)) is None:
            continue
        height, scores = place + offset, row.scores(system)
        spread, name = row.spread(system), SYSTEMS[system]
        axes.errorbar(mean, height, xerr=spread, color=colour, marker=marker, ls="", label=name)
        if len(scores) > 1:
            axes.plot(scores, [height] * len(scores), "k.", ms=3, zorder=3, label="single seeds")


def _label(comparison: Comparison, row: Row) -> str:
    label = printable(row.label) + MARK * bool(row.caveats)
    if row is comparison.baseline:
        label += " (baseline)"
    if comparison.has_other_queries(row):
        label += " (other queries)"
    return textwrap.fill(label, 48)
