"""From `data.` settings to checked lists. Light to import, so that bad data fails fast."""

import logging
from hashlib import blake2b
from typing import Literal, NamedTuple

from lightning_rerank.data.jsonl import read_lists
from lightning_rerank.data.lists import Qrels, RankingList
from lightning_rerank.data.stdlib import code_search
from lightning_rerank.data.trec import read_qrels, with_labels
from lightning_rerank.errors import InputError
from lightning_rerank.settings.data import DataSettings

MAX_HELD_OUT = 500

log = logging.getLogger(__name__)


class Split(NamedTuple):
    """Lists, and the full judgements where there are more than the lists' own labels."""

    lists: list[RankingList]
    qrels: Qrels | None


def read_split(data: DataSettings, name: Literal["train", "val", "test"]) -> Split:
    """The file that `data` names for this split, or else the embedded data."""
    path = getattr(data, name)
    if path is None:
        if data.qrels is not None:
            raise InputError(f"data.qrels is set, but data.{name} is not")
        lists, embedded_qrels = code_search(name)
        return Split(lists[: data.limit], embedded_qrels)
    lists = read_lists(path, data.limit)
    qrels = read_qrels(data.qrels) if data.qrels else {}
    if any(each.docid in qrels.get(r.qid, ()) for r in lists for each in r.candidates):
        return Split(with_labels(lists, qrels), qrels)
    if data.qrels and not any(has_signal(ranking) for ranking in lists):
        raise InputError(f"{data.qrels} judges nothing in {path}: check the qids and docids")
    if data.qrels:
        log.warning(f"{data.qrels} judges nothing in {path}: using its own labels.")
    return Split(lists, None)


def read_training_splits(data: DataSettings, seed: int) -> tuple[list[RankingList], Split]:
    """The training lists that can teach something, and the validation split."""
    if data.val and not data.train:
        raise InputError("data.val is set, but data.train is not")
    lists, qrels = read_split(data, "train")
    usable = [_judged(ranking) for ranking in lists] if data.unjudged == "drop" else lists
    usable = _with_signal(usable, data.train or "the embedded data")
    if skipped := len(lists) - len(usable):
        log.info(f"Skipping {skipped} of {len(lists)} training lists, whose labels are all equal.")

    if data.val or not data.train:
        val = read_split(data, "val")
        val = val._replace(lists=val.lists[: data.val_limit])
        _with_signal(val.lists, data.val or "the embedded data")
        return usable, val

    held_out = _held_out_queries(usable, data, seed)
    log.info(f"Holding out {len(held_out)} queries of {data.train} for validation.")
    return (
        [ranking for ranking in usable if ranking.query not in held_out],
        Split([ranking for ranking in lists if ranking.query in held_out], qrels),
    )


def has_signal(ranking: RankingList) -> bool:
    """Whether the labels or the teacher prefer any candidate to another."""
    teacher_scores = {candidate.teacher_score for candidate in ranking.candidates}
    return len(set(ranking.labels)) > 1 or len(teacher_scores) > 1


def _with_signal(lists: list[RankingList], source: str) -> list[RankingList]:
    usable = [ranking for ranking in lists if has_signal(ranking)]
    if not usable:
        raise InputError(
            f"{source} has no usable label: no list holds two candidates with different labels. "
            "Give the candidates a `label` or a `teacher_score`, or set data.qrels."
        )
    return usable


def _judged(ranking: RankingList) -> RankingList:
    judged = [i for i, candidate in enumerate(ranking.candidates) if candidate.label is not None]
    return ranking.take(judged) if judged else ranking


def _held_out_queries(lists: list[RankingList], data: DataSettings, seed: int) -> set[str]:
    """Chosen by their text, so that a query with several lists stays on one side."""
    queries = sorted(
        {ranking.query for ranking in lists},
        key=lambda query: blake2b(f"{seed} {query}".encode()).digest(),
    )
    if len(queries) < 2:
        raise InputError(
            f"{data.train} has one usable query, so none can be held out: set data.val"
        )
    count = min(
        round(len(queries) * data.val_share), data.val_limit or MAX_HELD_OUT, len(queries) - 1
    )
    return set(queries[: max(count, 1)])
