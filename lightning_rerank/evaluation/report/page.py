"""`report.html`: one page that needs no other file, and runs no script."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from heapq import nlargest
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from lightning_rerank.data.lists import RankingList
from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.files import RERANKED
from lightning_rerank.evaluation.report.plots import Plot, can_embed
from lightning_rerank.evaluation.report.tables import Overview, main_tables, segment_tables
from lightning_rerank.evaluation.scoring import SYSTEMS

_QUERIES = 5
_PASSAGES = 3
_CHARACTERS = 400


class Passage(NamedTuple):
    rank: int
    docid: str
    label: float | None
    text: str


class Side(NamedTuple):
    system: str
    value: float
    passages: list[Passage]


class Example(NamedTuple):
    qid: str
    query: str
    instruction: str
    sides: list[Side]
    """The reference, then the result."""
    shading: dict[str, list[tuple[str, float]]]
    """By docid, the pieces of its text with their token scores, scaled to within ±1."""


def largest_changes(evaluation: Evaluation) -> dict[str, list[Example]]:
    scores = evaluation.scores
    if not (reference := scores.reference) or scores.measure not in scores.tests:
        return {}
    before, after = (scores.values[each][scores.measure] for each in (reference, RERANKED))
    lists = {ranking.qid: ranking for ranking in evaluation.test.lists}

    def example(qid: str) -> Example:
        ranking, labels = lists.get(qid, RankingList(qid, "", ())), evaluation.test.qrels[qid]
        sides = [
            Side(SYSTEMS[each], values[qid], _top(scores.runs[each].get(qid, {}), labels, ranking))
            for each, values in ((reference, before), (RERANKED, after))
        ]
        attention = evaluation.outcome.attention
        shading = _shade(attention.highlights.get(qid, {}) if attention else {}, sides)
        return Example(qid, _start(ranking.query), _start(ranking.instruction), sides, shading)

    def most(sign: int) -> list[Example]:
        gains = {qid: sign * (after[qid] - before[qid]) for qid in after}
        largest = nlargest(_QUERIES, gains, key=gains.__getitem__)
        return [example(qid) for qid in largest if gains[qid] > 0]

    return {"Gained most": most(1), "Lost most": most(-1)}


def _top(
    scores: Mapping[str, float], labels: Mapping[str, float], ranking: RankingList
) -> list[Passage]:
    """The first few, and the best-labelled one wherever it stands."""
    order = sorted(scores, key=lambda docid: (scores[docid], docid), reverse=True)
    best = max(order, key=lambda docid: labels.get(docid, 0), default=None)
    texts = {candidate.docid: candidate.passage for candidate in ranking.candidates}
    return [
        Passage(rank, docid, labels.get(docid), _start(texts.get(docid, "")))
        for rank, docid in enumerate(order, 1)
        if rank <= _PASSAGES or docid == best
    ]


def _shade(
    highlights: Mapping[str, Sequence[tuple[str, float]]], sides: list[Side]
) -> dict[str, list[tuple[str, float]]]:
    """One scale for the example, so that its passages can be compared."""
    shown = {each.docid: highlights.get(each.docid, ()) for side in sides for each in side.passages}
    largest = max((abs(score) for own in shown.values() for _, score in own), default=0) or 1
    return {docid: [(text, score / largest) for text, score in own] for docid, own in shown.items()}


def _start(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[:_CHARACTERS]}…"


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
