"""Ranking quality, computed by ir_measures and reported under its names."""

from collections.abc import Sequence
from itertools import compress
from math import floor, fsum, isclose
from statistics import fmean
from typing import Any

import ir_measures
import numpy as np

from lightning_rerank.data.lists import Qrels, RankingList, Run
from lightning_rerank.errors import InputError, in_one_line

JUDGED = "Judged@10"
WEIGHTED_RECALL = "WeightedRecall"

PerQuery = dict[str, dict[str, float]]
"""Values by measure, then by qid."""
_Grades = dict[str, dict[str, int]]

# trec_eval takes integers, and its time grows with the square of the largest.
_TOP_GRADE = 1000


def parse_measure(name: str, relevant_from: int = 1) -> ir_measures.Measure:
    """A binary measure with no `rel` of its own counts labels of `relevant_from` and above."""
    if relevant_from < 1:
        raise InputError(f"the relevance threshold must be at least 1, not {relevant_from}")
    parsed = ir_measures.parse_measure(name)
    for key, parameter in parsed.SUPPORTED_PARAMS.items():
        if parameter.required and key not in parsed.params:
            raise InputError(f"it needs a {key}")
    if parsed.params.get("cutoff") == 0:  # trec_eval would abort the whole process.
        raise InputError("the cutoff must be at least 1")
    if ir_measures.gdeval.supports(parsed):
        raise InputError("its Perl script takes only numeric qids and grades up to 4")
    # Where `rel` has no default, as in NumRet, setting it makes another measure.
    is_binary = "rel" in parsed.SUPPORTED_PARAMS and parsed.SUPPORTED_PARAMS["rel"].default == 1
    return parsed(rel=relevant_from) if is_binary and "rel" not in parsed.params else parsed


def recall_terms(
    relevant_from: int = 1, depths: Sequence[int] = (), shares: Sequence[float] = ()
) -> list[tuple[float, ir_measures.Measure]]:
    """Weighted recall is the sum of share × Recall@depth over the segments of users."""
    if len(depths) != len(shares):
        raise InputError(
            f"weighted recall needs one share for each depth, not {list(shares)} for {list(depths)}"
        )
    if any(depth < 1 for depth in depths):
        raise InputError(f"weighted recall's depths must be at least 1, not {list(depths)}")
    if shares and not (min(shares) >= 0 and isclose(sum(shares), 1, abs_tol=0.011)):
        raise InputError(
            f"weighted recall's shares must be at least 0 and sum to 1, not {list(shares)}"
        )
    return [
        (share / sum(shares), parse_measure(f"R@{depth}", relevant_from))
        for depth, share in zip(depths, shares, strict=True)
    ]


def threshold(measure: ir_measures.Measure) -> int | None:
    """The lowest label that a binary measure counts as relevant. Other measures have none."""
    rel = measure["rel"] if "rel" in measure.SUPPORTED_PARAMS else None
    return rel if isinstance(rel, int) else None


def thresholds(names: Sequence[str], relevant_from: int = 1, **rest: Any) -> dict[str, int | None]:
    """Each measure's `threshold` under its reported name, less those that ignore the labels."""
    recalls = [recall for _, recall in recall_terms(relevant_from, **rest)]
    measures = [parse_measure(name, relevant_from) for name in names] + recalls
    return {
        str(each): threshold(each)
        for each in measures
        if threshold(each) or each.NAME not in ("Judged", "NumQ", "NumRet")
    } | ({WEIGHTED_RECALL: relevant_from} if recalls else {})


def deepest_rank(measures: Sequence[ir_measures.Measure]) -> int | None:
    """The last rank that can change any of these measures, or None if every rank can."""
    stop_at_cutoff = all(
        each.NAME in ("nDCG", "P", "R", "AP", "RR", "Success", "Judged")
        and "cutoff" in each.params
        and not each.params.get("judged_only")
        for each in measures
    )
    return max(each["cutoff"] for each in measures) if measures and stop_at_cutoff else None


def judgements(lists: Sequence[RankingList], qrels: Qrels | None) -> Qrels:
    """What to score these lists against: their queries' full qrels, or else their own labels."""
    if qrels is not None:
        return {ranking.qid: qrels[ranking.qid] for ranking in lists if ranking.qid in qrels}
    return {ranking.qid: labels for ranking in lists if (labels := _own_labels(ranking))}


def first_stage_run(lists: Sequence[RankingList]) -> Run:
    """The input order as a run. The lists' own scores may be missing, tied or distances."""
    return {
        ranking.qid: {
            candidate.docid: float(len(ranking) - index)
            for index, candidate in enumerate(ranking.candidates)
        }
        for ranking in lists
    }


def check_measures(names: Sequence[str], **measuring: Any) -> None:
    """Refuse a measure that ir_measures does not know or cannot compute, by trying it out."""
    recall_terms(**measuring)
    run, qrels = {"query": {"a": 2.0, "b": 1.0}}, {"query": {"a": 1.0, "b": 0.0}}
    for name in names:
        try:
            measure_per_query(run, qrels, [name], **measuring)
        except Exception as error:  # ir_measures asserts, and each provider fails in its own way.
            raise InputError(
                f"cannot compute the measure {name!r} ({in_one_line(error)}); "
                "measures look like nDCG@10, RR@10 or AP(rel=2)"
            ) from None


def measure(run: Run, qrels: Qrels, names: Sequence[str]) -> dict[str, float]:
    """Each measure's mean over the queries in `qrels`."""
    return means(measure_per_query(run, qrels, names))


def measure_per_query(
    run: Run,
    qrels: Qrels,
    names: Sequence[str],
    *,
    relevant_from: int = 1,
    depths: Sequence[int] = (),
    shares: Sequence[float] = (),
) -> PerQuery:
    """Each measure for each query in `qrels`. A query that the run lacks scores zero.

    Binary measures count labels of `relevant_from` and above, and their names then say so.
    `depths` and `shares` add the recall at each depth, and the weighted recall.

    Thresholds apply to the labels as they are, and nDCG sees them through `to_grades`.
    """
    terms = recall_terms(relevant_from, depths, shares)
    measures = [parse_measure(name, relevant_from) for name in names] + [each for _, each in terms]
    grades = {qid: to_grades(labels) for qid, labels in qrels.items() if labels}
    if not grades:
        raise InputError("no query has labels to be scored against")
    depth = deepest_rank(measures)
    ranked = {qid: _top(run[qid], depth) for qid in grades if run.get(qid)}
    values = {str(each): dict.fromkeys(grades, 0.0) for each in measures}
    for group, judged in _with_their_grades(measures, qrels, grades):
        for metric in ir_measures.iter_calc(group, judged, ranked) if group else ():
            values[str(metric.measure)][metric.query_id] = float(metric.value)
    if terms:
        recalls = [(share, values[str(recall)]) for share, recall in terms]
        values[WEIGHTED_RECALL] = {
            qid: sum(share * recall[qid] for share, recall in recalls) for qid in grades
        }
    return values


def means(values: PerQuery) -> dict[str, float]:
    """As in trec_eval, counts such as NumRet are summed instead."""
    return {
        name: (fsum if name.startswith("Num") else fmean)(by_qid.values())
        for name, by_qid in values.items()
    }


def missing_queries(run: Run, qrels: Qrels) -> list[str]:
    """The judged queries that count as zero because the run ranks nothing for them."""
    return [qid for qid, labels in qrels.items() if labels and not run.get(qid)]


def to_grades(labels: dict[str, float]) -> dict[str, int]:
    """One query's labels as trec_eval takes them.

    Integers within ±1,000 are kept, and negative ones gain nothing. Other labels are scaled so that
    the largest is 1,000, and rounded, which leaves nDCG right to about three places. If one of them
    is negative and not an integer, they are first shifted so that the smallest is 0.
    """
    values = labels.values()
    are_small_integers = all(value % 1 == 0 and abs(value) <= _TOP_GRADE for value in values)
    if are_small_integers and max(values) >= 0:  # trec_eval crashes if all are negative.
        return {docid: int(label) for docid, label in labels.items()}
    zero = min(values) if any(value < 0 and value % 1 for value in values) else 0.0
    gains = {docid: max(label - zero, 0.0) for docid, label in labels.items()}
    largest = max(gains.values()) or 1.0
    return {docid: round(gain / largest * _TOP_GRADE) for docid, gain in gains.items()}


def _top(scores: dict[str, float], depth: int | None) -> dict[str, float]:
    """The best `depth` and their ties, which saves ir_measures from sorting a long tail."""
    if depth is None or len(scores) <= depth:
        return scores
    with np.errstate(over="ignore"):  # trec_eval may see ties at single precision.
        rounded = np.fromiter(scores.values(), np.float32, len(scores))
    is_kept = rounded >= np.partition(rounded, -depth)[-depth]
    return dict(compress(scores.items(), is_kept.tolist()))


def _own_labels(ranking: RankingList) -> dict[str, float]:
    """Those of the judged candidates, or else the teacher's scores."""
    labels = {c.docid: c.label for c in ranking.candidates if c.label is not None} or {
        c.docid: c.teacher_score for c in ranking.candidates if c.teacher_score is not None
    }
    # Labels such as −1, −2, −3 state an order, in which nothing would gain as they stand.
    lowest = min(labels.values()) if labels and max(labels.values()) <= 0 else 0.0
    return {docid: label - lowest for docid, label in labels.items()}


def _with_their_grades(
    measures: list[ir_measures.Measure], qrels: Qrels, grades: _Grades
) -> list[tuple[list[ir_measures.Measure], _Grades]]:
    """Scaling would lift labels over a threshold, so binary measures get them rounded down."""
    scaled = [qid for qid in grades if grades[qid] != qrels[qid]]
    top = max(filter(None, map(threshold, measures)), default=0)
    if not (scaled and top):
        return [(measures, grades)]
    floored = {
        qid: {docid: floor(min(max(label, 0), top)) for docid, label in qrels[qid].items()}
        for qid in scaled
    }
    return [
        ([each for each in measures if not threshold(each)], grades),
        ([each for each in measures if threshold(each)], grades | floored),
    ]
