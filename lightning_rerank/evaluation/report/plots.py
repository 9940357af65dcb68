"""Which plots an evaluation has, and how to read them."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.files import MEASURE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CAPTIONS = {
    "position": "The best passage moves through the list. Without bias the line is flat. "
    "The band is the 95% interval over queries.",
    "order": "The same lists in each input order, with 95% intervals.",
    "position_to_rank": "Where each input position ends up, over shuffles. Without bias the map "
    "is even; a diagonal means that the model copies its input.",
    "audit_consistency": "The audit's shuffles, aggregated as in self-consistency. Without bias "
    "the lines are flat.",
    "consistency": "Self-consistency by the number of shuffles, for each aggregator.",
    "lambda": "The attention scorer under each calibration. The footprint is what the "
    "instruction draws without the query: λ = 1 subtracts it, and λ = 0 keeps it.",
    "cost": "Quality against cost. Up and to the left is better.",
    "embedding": "A locally linear embedding of the candidates' hidden states, in shuffled lists. "
    "States that sort by position show that the model knows it, and the tests above whether it "
    "matters.",
}
_FORMATS = ("png", "pdf")
_NEIGHBOURS = 12
_FEWEST_POINTS = 6
_REGULARISATION = 0.1  # With the default, a few outliers take up both axes.


class Plot(NamedTuple):
    png: Path
    caption: str
    is_wide: bool


def save_plots(evaluation: Evaluation, folder: Path) -> list[Plot]:
    plots = []
    for name, figure in _figures(evaluation):
        (folder / "plots").mkdir(exist_ok=True)
        files = [folder / "plots" / f"{name}.{suffix}" for suffix in _FORMATS]
        for file in files:
            figure.savefig(file)
        plots.append(Plot(files[0], _CAPTIONS[name], figure.get_figwidth() > 5))
    return plots


def _figures(evaluation: Evaluation) -> Iterator[tuple[str, "Figure"]]:
    audit, methods = evaluation.audit, evaluation.methods
    curves = {label: method.curve for label, method in methods.items() if method.curve}
    compares = audit or curves or len(methods) > 1
    if not (compares or evaluation.calibrations):
        return
    from lightning_rerank.evaluation.report import drawing  # Matplotlib is slow to import.

    if attention := evaluation.outcome.attention:
        yield "lambda", drawing.by_lambda(evaluation, attention.in_use)
    if audit:
        yield "position", drawing.by_position(audit)
        yield "order", drawing.by_order(audit, evaluation.scores)
        yield "position_to_rank", drawing.position_to_rank(audit)
        yield "audit_consistency", drawing.consistency({"": audit.curve}, MEASURE)
    if compares:
        yield "cost", drawing.quality_against_cost(evaluation)
    if curves:
        yield "consistency", drawing.consistency(curves, evaluation.scores.measure_label)
    if (done := evaluation.outcome.audit) and (points := embed(done.states)) is not None:
        lists, qrels = done.plan.embedded, evaluation.test.qrels
        positions = [position + 1 for ranking in lists for position in range(len(ranking))]
        labels = [qrels[r.qid].get(each.docid, 0.0) for r in lists for each in r.candidates]
        yield "embedding", drawing.embedding(points, positions, labels)


def can_embed() -> bool:
    return find_spec("sklearn") is not None


def embed(states: Sequence[np.ndarray]) -> np.ndarray | None:
    """The candidates' hidden states in two dimensions (Roweis and Saul, 2000), or None if few."""
    if sum(map(len, states)) < _FEWEST_POINTS:
        return None
    from sklearn.manifold import LocallyLinearEmbedding

    # Otherwise the states would sort by their query.
    points = np.concatenate([each - each.mean(axis=0) for each in states])
    neighbours = min(_NEIGHBOURS, len(points) - 1)
    method = LocallyLinearEmbedding(
        n_neighbors=neighbours, reg=_REGULARISATION, eigen_solver="dense"
    )
    return method.fit_transform(points.astype(np.float64))
