"""Lists with the labels that their qrels give them, and what those labels can teach."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from lightning_rerank.data.files.columns import Report
from lightning_rerank.data.lists import Qrels, RankingList
from lightning_rerank.data.readers import ReadOptions, is_collection, stream_lists
from lightning_rerank.data.readers.collection import open_qrels
from lightning_rerank.data.trec import relabel
from lightning_rerank.errors import InputError

T = TypeVar("T")


class Labelled(NamedTuple):
    ranking: RankingList
    judgements: dict[str, float] | None = None
    """All that the qrels say of its query, also of passages that the list lacks."""


def read_labelled(
    path: str,
    limit: int | None,
    options: ReadOptions,
    keep: Callable[[Iterator[Labelled]], T],
    report: Report | None = None,
) -> tuple[T, Qrels | None]:
    """What `keep` makes of the lists, and the qrels if they are about this file."""
    report = report or Report(path)
    counts: Counter[str] = Counter()
    collection = path if is_collection(path) else options.corpus or ""
    qrels = open_qrels(collection, options) or {}
    shares_qids = shares_docids = has_own_labels = False

    bare_qids = _without_zeros(qrels)
    near_misses: list[tuple[str, str]] = []
    erased = 0

    def labelled() -> Iterator[Labelled]:
        nonlocal shares_qids, shares_docids, has_own_labels, erased
        for ranking in stream_lists(path, limit, options, report):
            has_own_labels = has_own_labels or has_signal(ranking)
            if (judgements := qrels.get(ranking.qid)) is not None:
                shares_qids = True
                is_judged = any(each.docid in judgements for each in ranking.candidates)
                shares_docids |= is_judged
                erased += not is_judged and any(each.label for each in ranking.candidates)
                ranking = relabel(ranking, judgements)
            if qrels and not near_misses:
                near_misses.extend(_near_misses(ranking, judgements, bare_qids))
            yield Labelled(ranking, judgements)

    kept = keep(_counted(labelled(), counts))
    for ours, theirs in near_misses[:1]:
        report.warn(
            f"{path} has the id {ours!r} where the qrels have {theirs!r}, so it is unjudged. "
            "Did a spreadsheet drop leading zeros?"
        )
    if shares_docids and erased:
        report.warn(
            f"{path}: {erased} lists lose their own labels, as the qrels have their qids but none "
            "of their docids. Are the qrels another file's?"
        )
    if options.qrels and not shares_docids:
        if not has_own_labels:
            raise InputError(f"{options.qrels} judges nothing in {path}: check the qids and docids")
        report.warn(f"{options.qrels} judges nothing in {path}: using its own labels.")
    if shares_qids and not shares_docids:  # By chance, as only the end of the file could show.
        kept = keep(_counted(map(Labelled, stream_lists(path, limit, options, report)), counts))
    if shares_docids:
        report.add({"label": ["qrels"]})
    report.summarise(**counts)
    return kept, qrels if shares_docids else None


def _counted(lists: Iterable[Labelled], counts: Counter[str]) -> Iterator[Labelled]:
    number = candidates = answers = 0
    for each in lists:
        number += 1
        candidates += len(own := each.ranking.candidates)
        answers += len([c for c in own if c.label and c.label > 0])
        yield each
    counts.clear()
    counts.update(lists=number, candidates=candidates, answers=answers)


def _near_misses(
    ranking: RankingList, judgements: dict[str, float] | None, bare_qids: dict[str, str]
) -> list[tuple[str, str]]:
    """Unjudged ids, each with a judged one that differs from it only in leading zeros."""
    ids, judged = [ranking.qid], bare_qids
    if judgements is not None:
        ids = [each.docid for each in ranking.candidates if each.label is None]
        judged = _without_zeros(judgements)
    return [(each, judged[bare]) for each in ids if (bare := each.lstrip("0")) in judged]


def _without_zeros(ids: Iterable[str]) -> dict[str, str]:
    return {each.lstrip("0"): each for each in ids}


def has_signal(ranking: RankingList) -> bool:
    """Whether the labels or the teacher prefer any candidate to another."""
    return len(set(ranking.labels)) > 1 or len({c.teacher_score for c in ranking.candidates}) > 1


def only_judged(ranking: RankingList) -> RankingList:
    judged = [i for i, candidate in enumerate(ranking.candidates) if candidate.label is not None]
    return ranking.take(judged) if 0 < len(judged) < len(ranking) else ranking
