"""A teacher's scores for lists, kept on disk as they come so that a stopped run goes on."""

import logging
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from hashlib import blake2b
from math import isfinite
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import msgpack
from msgspec.structs import replace
from rich import get_console
from rich.progress import track

from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.data.trec import relabel
from lightning_rerank.errors import InputError, NonFiniteError
from lightning_rerank.heartbeat import Heartbeat

_PAIRS_PER_SAVE = 256

log = logging.getLogger(__name__)


class Teacher(NamedTuple):
    name: str
    version: str
    """Changes whenever the scores might."""
    score: Callable[[Sequence[RankingList]], list[list[float]]]
    only_orders: Callable[[RankingList], bool] = lambda _: False
    """Whether its scores for this list are just n, n − 1, ..., 1."""


def count_ranked(lists: Sequence[RankingList], teacher: Teacher, *, for_grades: bool) -> int:
    """How many lists will get ranks in place of scores, which the user must hear of."""
    count = sum(map(teacher.only_orders, lists))
    if count and for_grades and len({len(each) for each in lists if len(each)}) > 1:
        raise InputError(
            f"--grades needs scores that mean the same in every list, but {teacher.name} gives "
            f"only an order for {count:,} of them. Use --teacher-only, or a set scorer or a "
            "cross-encoder as the teacher."
        )
    if count:
        log.warning(
            f"{teacher.name} gives only an order for {count:,} of {len(lists):,} lists, so their "
            "teacher_score is a rank: n for the best, down to 1. Its margins mean nothing. "
            "A set scorer or a cross-encoder gives scores."
        )
    return count


def label(lists: Sequence[RankingList], teacher: Teacher, store: Path) -> list[RankingList]:
    """The lists with a `teacher_score` on each candidate. Only what `store` lacks is scored."""
    keys = [_key(ranking, teacher) for ranking in lists]
    try:
        with closing(sqlite3.connect(store)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS scores (list PRIMARY KEY, scores)")
            saved = dict(database.execute("SELECT * FROM scores"))
            waiting = {k: r for k, r in zip(keys, lists, strict=True) if k not in saved and len(r)}
            done = sum(key in saved for key in keys)
            log.info(f"Labelling {len(waiting)} lists with {teacher.name}; {done} already are.")
            hidden, heartbeat, labelled = not get_console().is_terminal, Heartbeat(), 0
            for chunk in track(list(_chunks(waiting)), "Labelling", transient=True, disable=hidden):
                rows = dict(zip(chunk, _scores(list(chunk.values()), teacher), strict=True))
                with database:
                    database.executemany("REPLACE INTO scores VALUES (?, ?)", rows.items())
                saved |= rows
                labelled += len(rows)
                heartbeat(f"Labelled {labelled:,} of {len(waiting):,} lists.")
    except sqlite3.Error as error:
        raise InputError(f"{store}: {error}. Delete it to label afresh.") from None
    return [
        _with_scores(ranking, msgpack.decode(saved[key])) if len(ranking) else ranking
        for key, ranking in zip(keys, lists, strict=True)
    ]


def teachers_run(labelled: Sequence[RankingList]) -> Run:
    run = {}
    for ranking in labelled:
        scores = {each.docid: each.teacher_score or 0.0 for each in ranking.candidates}
        run[ranking.qid] = dict(sorted(scores.items(), key=lambda scored: -scored[1]))
    return run


def _key(ranking: RankingList, teacher: Teacher) -> bytes:
    passages = [each.passage for each in ranking.candidates]
    content = teacher.version, ranking.query, ranking.instruction, passages
    return blake2b(msgpack.encode(content), digest_size=16).digest()


def _chunks(lists: dict[bytes, RankingList]) -> Iterator[dict[bytes, RankingList]]:
    chunk, pairs = {}, 0
    for key, ranking in lists.items():
        chunk[key] = ranking
        pairs += len(ranking)
        if pairs >= _PAIRS_PER_SAVE:
            yield chunk
            chunk, pairs = {}, 0
    if chunk:
        yield chunk


def _scores(lists: list[RankingList], teacher: Teacher) -> Iterator[bytes]:
    for ranking, scores in zip(lists, teacher.score(lists), strict=True):
        if not all(map(isfinite, scores)):
            raise NonFiniteError(f"qid {ranking.qid!r}: the teacher's scores are not finite")
        yield msgpack.encode(scores)


def _with_scores(ranking: RankingList, scores: list[float]) -> RankingList:
    pairs = zip(ranking.candidates, scores, strict=True)
    return replace(ranking, candidates=tuple(replace(each, teacher_score=s) for each, s in pairs))


def from_teacher(lists: Sequence[RankingList], grades: int | None) -> list[RankingList]:
    """With no `grades` the lists get no labels, so that the scores themselves stand in.

    Grades are equally wide bands between the lowest and the highest score of all the lists, so
    that a grade means the same in each.
    """
    for ranking in lists:
        if any(each.teacher_score is None for each in ranking.candidates):
            raise InputError(f"qid {ranking.qid!r} has no teacher's scores: add --teacher")
    unjudged = [relabel(ranking, {}) for ranking in lists]
    if grades is None:
        return unjudged
    scores = [score for ranking in unjudged for score in ranking.labels]
    bounds = np.histogram_bin_edges(scores, grades)[1:-1]

    def graded(ranking: RankingList) -> RankingList:
        pairs = zip(ranking.candidates, np.digitize(ranking.labels, bounds), strict=True)
        return replace(ranking, candidates=tuple(replace(c, label=float(g)) for c, g in pairs))

    return list(map(graded, unjudged))
