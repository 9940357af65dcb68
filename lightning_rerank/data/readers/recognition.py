"""From a path in any format to checked lists."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from lightning_rerank.data.files.records import Record, open_records
from lightning_rerank.data.files.rows import UnknownColumns, read_rows
from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.readers.candidates import check_candidates
from lightning_rerank.data.readers.collection import is_collection
from lightning_rerank.data.readers.contrastive import Bge, Tevatron
from lightning_rerank.data.readers.conversations import Conversation
from lightning_rerank.data.readers.options import ReadOptions
from lightning_rerank.data.readers.requests import Hits, ListRecord, RankedHits, Request
from lightning_rerank.data.readers.runs import collection_lists, run_lists
from lightning_rerank.data.readers.tables import SCHEMA, table_lists
from lightning_rerank.data.trec import is_run
from lightning_rerank.errors import InputError

_FORMATS: dict[str, type[ListRecord]] = {
    "candidates": Request,
    "hits": Hits,
    "messages": Conversation,
    "conversations": Conversation,
    "positive_passages": Tevatron,
    "pos": Bge,
}
_LIST_ROLES = {"query", *ListRecord.__struct_fields__}

log = logging.getLogger(__name__)


def read_lists(
    path: str | Path, limit: int | None = None, options: ReadOptions | None = None
) -> list[RankingList]:
    """All of `stream_lists`, in memory."""
    return list(stream_lists(path, limit, options))


def stream_lists(
    path: str | Path, limit: int | None = None, options: ReadOptions | None = None
) -> Iterator[RankingList]:
    """The lists at `path`, or only the first `limit` of them.

    Missing ids count from 1: `auto-q3` is the third list, and `auto-d2` a list's second candidate.
    """
    if limit is not None and limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}")
    notes: Counter[str] = Counter()
    source = partial(_with_qids, str(path), options or ReadOptions(), notes)
    seen: set[int] = set()  # Hashes, as there may be millions.
    for ranking in islice(source(), limit):
        try:
            if not ranking.query.strip():
                raise InputError("query is blank")
            if hash(ranking.qid) in seen:
                first = next(each.origin for each in source() if each.qid == ranking.qid)
                raise InputError(f"duplicate qid {ranking.qid!r}, first in {first}")
            check_candidates(ranking.candidates)
        except InputError as error:
            raise InputError(f"{ranking.origin}: {error}") from None
        seen.add(hash(ranking.qid))
        yield ranking
    for note, count in notes.items():
        log.warning(f"{path}: {count} {note}.")


def _with_qids(path: str, options: ReadOptions, notes: Counter[str]) -> Iterator[RankingList]:
    for number, ranking in enumerate(_unchecked(path, options, notes), start=1):
        yield ranking if ranking.qid else replace(ranking, qid=f"auto-q{number}")


def _unchecked(path: str, options: ReadOptions, notes: Counter[str]) -> Iterator[RankingList]:
    if unknown := options.columns.keys() - SCHEMA.names.keys():
        raise InputError(f"data.columns has {min(unknown)!r}, not one of {list(SCHEMA.names)}")
    if is_collection(path):
        yield from collection_lists(path, options)
        return
    opened = open_records(path, options.split)
    if opened and (kinds := [kind for key, kind in _FORMATS.items() if key in opened[0]]):
        learns_order = kinds[0] is Hits and options.split != "test" and not options.qrels
        kind = RankedHits if learns_order else kinds[0]
        renamed = _renamed_keys(path, opened[0], options)
        yield from (_to_list(record, kind, renamed, notes) for record in opened[1])
    elif not opened and is_run(path):
        yield from run_lists(path, options)
    else:
        try:
            yield from table_lists(read_rows(path, opened, SCHEMA, options.columns), notes)
        except UnknownColumns as error:
            lists = f" A whole list needs one of the keys {', '.join(_FORMATS)}." * bool(opened)
            raise InputError(
                f"{error}. Name yours as in data.columns.query=NAME data.columns.passage=NAME "
                f"data.columns.label=NAME.{lists}"
            ) from None


def _renamed_keys(path: str, keys: list[str], options: ReadOptions) -> dict[str, str]:
    """A run's files share `columns`, so a list that has the usual key need not have the other."""
    renamed = {role: key for role, key in options.columns.items() if role in _LIST_ROLES}
    for role, key in renamed.items():
        if key not in keys and role not in ("query", "qid"):
            raise InputError(f"{path}: {SCHEMA.mismatch(keys, {role: key})}")
    return {role: key for role, key in renamed.items() if key in keys}


def _to_list(
    record: Record, kind: type[ListRecord], renamed: dict[str, str], notes: Counter[str]
) -> RankingList:
    if renamed:
        fields = record.parse(dict)
        record = Record(record.origin, fields | {r: fields.get(key) for r, key in renamed.items()})
    parsed = record.parse(kind)
    try:
        return replace(parsed.to_list(notes), origin=record.origin)
    except InputError as error:
        raise InputError(f"{record.origin}: {error}") from None
