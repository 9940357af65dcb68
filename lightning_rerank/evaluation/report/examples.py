"""The queries that gained and lost most, with the passages that explain it."""

from collections.abc import Mapping
from heapq import nlargest
from typing import NamedTuple

from lightning_rerank.data.lists import RankingList
from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.scoring import RERANKED, SYSTEMS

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
    sides: list[Side]
    """The reference, then the result."""


def largest_changes(evaluation: Evaluation) -> dict[str, list[Example]]:
    scores = evaluation.scores
    if not (reference := scores.reference):
        return {}
    before, after = (scores.values[each][scores.measure] for each in (reference, RERANKED))
    lists = {ranking.qid: ranking for ranking in evaluation.test.lists}

    def example(qid: str) -> Example:
        ranking, labels = lists.get(qid, RankingList(qid, "", ())), evaluation.test.qrels[qid]
        sides = [
            Side(SYSTEMS[each], values[qid], _top(scores.runs[each].get(qid, {}), labels, ranking))
            for each, values in ((reference, before), (RERANKED, after))
        ]
        return Example(qid, _start(ranking.query), sides)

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


def _start(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[:_CHARACTERS]}…"
