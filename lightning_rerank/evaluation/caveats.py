"""Which figures cannot be taken at face value, given the lists and their labels."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from math import exp, lgamma
from statistics import fmean
from typing import Any

from msgspec import Struct
from scipy.special import bdtrc

from lightning_rerank.data.lists import Qrels, RankingList, Run
from lightning_rerank.evaluation.files import FIRST_STAGE
from lightning_rerank.evaluation.metrics import thresholds, to_grades

MARK = "†"

_INFLATING_SHARE = 0.1
_LUCKY_STEPS = 20  # A good first stage may put this many answers first in a row.
_UNSORTED_SHARE, _UNSORTED_SHARE_WITH_SCORES = 0.1, 0.02
_COINCIDENCE = 0.001

_Fault = tuple[str, bool]
"""A `Caveat`'s `reason` and `is_void`."""


class Caveat(Struct, frozen=True):
    """`figures` are systems or measures. Those that are void mean nothing, and are not tested."""

    figures: tuple[str, ...]
    reason: str
    is_void: bool

    def __str__(self) -> str:
        names = ", ".join(self.figures).replace(FIRST_STAGE, "first stage")
        return f"{MARK} {names}: {self.reason}."


def about(caveats: Iterable[Caveat], *figures: str) -> list[Caveat]:
    return [each for each in caveats if not set(figures).isdisjoint(each.figures)]


def is_void(caveats: Iterable[Caveat], *figures: str) -> bool:
    return any(each.is_void for each in about(caveats, *figures))


def marked(text: str, caveats: Iterable[Caveat], *figures: str) -> str:
    return text + MARK * bool(about(caveats, *figures))


def find_caveats(
    lists: Sequence[RankingList],
    qrels: Qrels,
    measures: Sequence[str],
    runs: Mapping[str, Run] | None = None,
    **measuring: Any,
) -> list[Caveat]:
    """`runs` are by system, and `measuring` holds the options of `measure_per_query`."""
    lists, runs = [each for each in lists if qrels.get(each.qid)], runs or {}
    listed = {each.qid: [candidate.docid for candidate in each.candidates] for each in lists}
    rankings: list[Mapping[str, Collection[str]]] = [listed, *runs.values()]
    ranked = {
        qid: [each[qid] for each in rankings if qid in each]
        for qid, labels in qrels.items()
        if labels
    }
    faults = {FIRST_STAGE: _sorted_by_label(lists, qrels) or _made_up(lists)}
    faults |= {
        system: _tied(each.values() for each in run.values()) for system, run in runs.items()
    }
    for name, threshold in thresholds(measures, **measuring).items():
        faults[name] = _unfit_labels(qrels, threshold) or _blind_to_order(
            ranked, qrels, threshold, is_reranking=bool(lists)
        )
    figures = defaultdict(list)
    for figure, fault in faults.items():
        if fault:
            figures[fault].append(figure)
    return [Caveat(tuple(names), *fault) for fault, names in figures.items()]


def _sorted_by_label(lists: Sequence[RankingList], qrels: Qrels) -> _Fault | None:
    """A first stage that shows its scores may be right more often before it is doubted."""
    labelled = ([qrels[r.qid].get(each.docid, 0.0) for each in r.candidates] for r in lists)
    graded = [labels for labels in labelled if len(set(labels)) > 1]
    has_scores = any(each.score is not None for r in lists for each in r.candidates)
    tolerance = _UNSORTED_SHARE_WITH_SCORES if has_scores else _UNSORTED_SHARE
    for falling in (True, False):
        in_order = [labels for labels in graded if labels == sorted(labels, reverse=falling)]
        steps = sum(len(set(labels)) - 1 for labels in in_order)
        exceptions = tolerance * max(len(graded) - _LUCKY_STEPS, 0)
        if steps >= _LUCKY_STEPS and len(graded) - len(in_order) <= exceptions:
            return (
                f"{len(in_order):,} of {len(graded):,} lists are sorted by label, so their order "
                "is no first stage's, and a model can score by position alone. Go by its score "
                "from shuffled input"
            ), True
    return None


def _made_up(lists: Sequence[RankingList]) -> _Fault | None:
    """Readers sort by a hash where a file has no order, or one that gives the labels away."""
    lists = [each for each in lists if len(each) > 1]
    if not lists:
        return None
    hashed = sum(map(_is_in_hash_order, lists))
    chance = fmean(exp(-lgamma(len(each) + 1)) for each in lists)
    is_half = hashed / len(lists) >= (1 + chance) / 2
    if is_half and bdtrc(hashed - 1, len(lists), chance) < _COINCIDENCE:
        return "the data has no ranking, so the candidates were put in an arbitrary order", True
    return _tied([each.score for each in ranking.candidates] for ranking in lists)


def _is_in_hash_order(ranking: RankingList) -> bool:
    hashes = (each.tiebreak[0] for each in ranking.candidates)
    is_sorted = all(first <= second for first, second in pairwise(hashes))
    return is_sorted and ranking.candidates[0].passage != ranking.candidates[-1].passage


def _tied(scores: Iterable[Collection[float | None]]) -> _Fault | None:
    tied = [_shared_value(each) is not None for each in scores if len(each) > 1]
    if not tied or fmean(tied) < 0.5:
        return None
    count = f"{sum(tied):,} of {len(tied):,}"
    return f"all the scores are equal for {count} queries, so the order is arbitrary", True


def _unfit_labels(qrels: Qrels, threshold: int | None) -> _Fault | None:
    labels = {label for judged in qrels.values() for label in judged.values()}
    if threshold is None or not labels:
        return None
    if min(labels) >= 0 and max(labels) <= 1 and labels - {0, 1}:
        return (
            "the labels are rates between 0 and 1, which do not say what counts as relevant. "
            "Use nDCG, or give whole grades"
        ), True
    if max(labels) < threshold:
        return (
            f"no label reaches {threshold}, as the highest is {max(labels):g}, so nothing counts "
            "as relevant. Check the labels, relevant_from and rel="
        ), True
    return None


def _blind_to_order(
    ranked: Mapping[str, Sequence[Collection[str]]],
    qrels: Qrels,
    threshold: int | None,
    *,
    is_reranking: bool,
) -> _Fault | None:
    """A run from elsewhere also chose its documents, so it may earn a score in any order."""

    def gains(qid: str) -> Iterator[float]:
        labels, docids = qrels[qid], chain.from_iterable(ranked[qid])
        if threshold is None:
            grades = to_grades(labels)
            return (max(grades.get(docid, 0), 0) for docid in docids)
        return (labels.get(docid, 0) >= threshold for docid in docids)

    shared = [_shared_value(gains(qid)) for qid in ranked]
    full = sum(map(bool, shared))
    relevant = "relevant" if threshold else "equally relevant"
    if full and full == len(shared):
        return f"every candidate is {relevant}, so any order scores the same. Add negatives", True
    if is_reranking and None not in shared:
        return "no list's candidates differ in relevance, so any order scores the same", True
    if is_reranking and full >= _INFLATING_SHARE * len(shared):
        return (
            f"in {full:,} of {len(shared):,} lists every candidate is {relevant}. Any order "
            "scores the same on those, which inflates the mean"
        ), False
    return None


def _shared_value(values: Iterable[float | None]) -> float | None:
    """The value that they all have, if there is one. It is 0 for no values."""
    rest = iter(values)
    first = next(rest, 0.0)
    return first if all(each == first for each in rest) else None
