"""Ranking quality, computed by ir_measures and reported under its names."""

from collections.abc import Sequence

import ir_measures

from lightning_rerank.data.lists import Qrels, RankingList, Run
from lightning_rerank.errors import InputError

# trec_eval takes integers, and its time grows with the square of the largest.
_TOP_GRADE = 1000


def judgements(lists: Sequence[RankingList], qrels: Qrels | None) -> Qrels:
    """What to score these lists against: their queries' full qrels, or else their own labels."""
    if qrels is not None:
        return {ranking.qid: qrels[ranking.qid] for ranking in lists if ranking.qid in qrels}
    return {
        ranking.qid: {
            candidate.docid: label
            for candidate, label in zip(ranking.candidates, _gains(ranking.labels), strict=True)
        }
        for ranking in lists
        if any(c.label is not None or c.teacher_score is not None for c in ranking.candidates)
    }


def first_stage_run(lists: Sequence[RankingList]) -> Run:
    """The input order as a run. The lists' own scores may be missing, tied or distances."""
    return {
        ranking.qid: {
            candidate.docid: float(len(ranking) - index)
            for index, candidate in enumerate(ranking.candidates)
        }
        for ranking in lists
    }


def check_measures(names: Sequence[str]) -> None:
    """Refuse a measure that ir_measures does not know or cannot compute, by trying it out."""
    for name in names:
        try:
            measure({"query": {"a": 2.0, "b": 1.0}}, {"query": {"a": 1, "b": 0}}, [name])
        except Exception as error:  # ir_measures asserts, and each provider fails in its own way.
            raise InputError(
                f"cannot compute the measure {name!r} ({' '.join(str(error).split())}); "
                "measures look like nDCG@10, RR@10 or AP(rel=2)"
            ) from None


def measure(run: Run, qrels: Qrels, names: Sequence[str]) -> dict[str, float]:
    """Each measure's mean over the queries in `qrels`. A query that the run lacks scores zero.

    A query whose labels are all integers within ±1,000 keeps them. Any other query's labels are
    scaled so that the largest is 1,000, and rounded, which leaves nDCG right to about three places.
    If one of them is negative and not an integer, they are first shifted so that the smallest is 0.
    Thresholds such as `rel=2` apply to the scaled labels, so only nDCG suits such a query.
    Negative integers gain nothing, as in trec_eval.
    """
    measures = [_parse(name) for name in names]
    grades = {qid: _to_grades(labels) for qid, labels in qrels.items() if labels}
    if not grades:
        raise InputError("no query has labels to be scored against")
    ranked = {qid: run[qid] for qid in grades if run.get(qid)}
    means = ir_measures.calc_aggregate(measures, grades, ranked) if measures else {}
    return {str(each): float(means[each]) for each in measures}


def _gains(labels: list[float]) -> list[float]:
    """Labels such as −1, −2, −3 state an order, in which nothing would gain as they stand."""
    lowest = min(labels) if max(labels) <= 0 else 0.0
    return [label - lowest for label in labels]


def _parse(name: str) -> ir_measures.Measure:
    parsed = ir_measures.parse_measure(name)
    for key, parameter in parsed.SUPPORTED_PARAMS.items():
        if parameter.required and key not in parsed.params:
            raise InputError(f"it needs a {key}")
    if parsed.params.get("cutoff") == 0:  # trec_eval would abort the whole process.
        raise InputError("the cutoff must be at least 1")
    if ir_measures.gdeval.supports(parsed):
        raise InputError("its Perl script takes only numeric qids and grades up to 4")
    return parsed


def _to_grades(labels: dict[str, float]) -> dict[str, int]:
    values = labels.values()
    modest = all(value % 1 == 0 and abs(value) <= _TOP_GRADE for value in values)
    if modest and max(values) >= 0:  # trec_eval crashes on a query with only negative grades.
        return {docid: int(label) for docid, label in labels.items()}
    zero = min(values) if any(value < 0 and value % 1 for value in values) else 0.0
    gains = {docid: max(label - zero, 0.0) for docid, label in labels.items()}
    largest = max(gains.values()) or 1.0
    return {docid: round(gain / largest * _TOP_GRADE) for docid, gain in gains.items()}
