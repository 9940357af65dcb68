"""Drawing the audit, the calibrations and the cost of each method."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.audit.findings import Findings
from lightning_rerank.evaluation.files import FIRST_STAGE, MEASURE
from lightning_rerank.evaluation.scoring import Scores
from lightning_rerank.evaluation.significance import Estimate
from lightning_rerank.ranking.consistency import Curve

# Okabe and Ito's colours. The shapes tell them apart in grey print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vP"


def by_position(audit: Findings) -> Figure:
    figure, (axes,) = _figure(("input position of the best passage", MEASURE))
    positions, (means, lows, highs) = range(1, audit.size + 1), _bounds(audit.by_position)
    axes.fill_between(positions, lows, highs, color=_COLOURS[0], alpha=0.15, linewidth=0)
    axes.plot(positions, means, "o-", color=_COLOURS[0])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def by_order(audit: Findings, scores: Scores) -> Figure:
    figure, (axes,) = _figure(("", MEASURE))
    means, lows, highs = _bounds(list(audit.by_order.values()))
    names = list(map(scores.label, audit.by_order))
    axes.errorbar(names, means, [means - lows, highs - means], fmt="o", color=_COLOURS[0])
    axes.margins(x=0.15)
    return figure


def position_to_rank(audit: Findings) -> Figure:
    figure, (axes,) = _figure(("output rank", "input position"))
    shares, edge = np.array(audit.position_to_rank), audit.size + 0.5
    # A scale that always reaches thrice the even share keeps noise from looking like a pattern.
    top = min(max(shares.max(), 3 / audit.size), 1)
    image = axes.imshow(shares, "Blues", vmin=0, vmax=top, extent=(0.5, edge, edge, 0.5))
    figure.colorbar(image, label=f"share of shuffles (even: {1 / audit.size:.2f})")
    axes.grid(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return figure


def consistency(curves: Mapping[str, Curve], measure: str) -> Figure:
    figure, panels = _figure(*[("shuffles", measure)] * len(curves))
    for axes, (title, curve) in zip(panels, curves.items(), strict=True):
        for (name, values), colour, marker in zip(curve.items(), _COLOURS, _MARKERS, strict=False):
            counts = range(1, len(values) + 1)
            axes.plot(counts, values, color=colour, marker=marker, fillstyle="none", label=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_title(_wrapped(title), parse_math=False, fontsize="medium")
        axes.legend(frameon=False)
    return figure


def by_lambda(evaluation: Evaluation, in_use: float | None) -> Figure:
    scores, values = evaluation.scores, dict(evaluation.calibrations)
    figure, (axes,) = _figure(("λ", scores.measure_label))
    levels = {name: values.pop(name) for name in list(values) if not name.startswith("λ = ")}
    lambdas = [float(name.removeprefix("λ = ")) for name in values]
    levels[scores.label(FIRST_STAGE)] = scores.means[FIRST_STAGE][scores.measure]
    axes.plot(lambdas, list(values.values()), "o-", color=_COLOURS[0], label="calibrated")
    for (name, level), colour, line in zip(
        levels.items(), _COLOURS[1:], ("--", ":", "-."), strict=False
    ):
        axes.axhline(level, color=colour, linestyle=line, label=name)
    if in_use is not None:
        axes.axvline(in_use, color="0.6", linewidth=1, label="λ in use", zorder=1)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize="small")
    return figure


def quality_against_cost(evaluation: Evaluation) -> Figure:
    scores, queries, units = evaluation.scores, len(evaluation.test.lists), ("tokens", "seconds")
    figure, panels = _figure(*((f"{unit} for each query", scores.measure_label) for unit in units))
    for axes, unit in zip(panels, units, strict=True):
        styles = zip(evaluation.methods.items(), cycle(_COLOURS), cycle(_MARKERS))
        for (label, method), colour, marker in styles:
            point = getattr(method.cost, unit) / queries, method.means[scores.measure]
            axes.plot(*point, marker, color=colour, markersize=8, label=_wrapped(label))
        for system, line in zip(scores.significance, ("--", ":"), strict=False):
            mean = scores.means[system][scores.measure]
            axes.axhline(mean, color="0.4", linestyle=line, label=scores.label(system))
        axes.margins(0.15)
        axes.set_xlim(left=0)
    entries = panels[0].get_legend_handles_labels()
    for text in figure.legend(*entries, loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def embedding(points: np.ndarray, positions: Sequence[int], labels: Sequence[float]) -> Figure:
    figure, panels = _figure(("", ""), ("", ""))
    colourings = (("input position", positions, "viridis"), ("label", labels, "coolwarm"))
    for axes, (name, values, colours) in zip(panels, colourings, strict=True):
        # Relevant passages are few, and would be covered.
        order = np.argsort(labels, kind="stable")
        across, up = points[order].T
        dots = axes.scatter(across, up, s=14, c=np.array(values)[order], cmap=colours)
        figure.colorbar(dots, label=name, ticks=MaxNLocator(integer=True))
        axes.set(xticks=[], yticks=[])
    return figure


def _figure(*labels: tuple[str, str]) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(5 * len(labels), 3.4), dpi=150, layout="constrained")
    panels = list(figure.subplots(1, len(labels), squeeze=False)[0])
    for axes, (across, up) in zip(panels, labels, strict=True):
        axes.set(xlabel=across, ylabel=up, axisbelow=True)
        axes.grid(color="0.92")
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _bounds(estimates: Sequence[Estimate]) -> np.ndarray:
    """Means, lows and highs. One query has no interval, and NaN is not drawn."""
    return np.array([(each.mean, each.low, each.high) for each in estimates], float).T


def _wrapped(label: str) -> str:
    return textwrap.fill(label, 32)
