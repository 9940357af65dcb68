"""From a path in any format to checked lists."""

import os
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

from msgspec.structs import replace

from lightning_rerank.data.files.columns import Chosen, Report
from lightning_rerank.data.files.grids import Row, UnknownColumns, grid_rows
from lightning_rerank.data.files.records import open_records
from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.readers.candidates import check_candidates
from lightning_rerank.data.readers.collection import is_collection
from lightning_rerank.data.readers.options import ReadOptions
from lightning_rerank.data.readers.parts import Part, parts_of
from lightning_rerank.data.readers.roles import ROLES, SCHEMA
from lightning_rerank.data.readers.runs import collection_lists, run_lists
from lightning_rerank.data.readers.shapes import Shapes
from lightning_rerank.data.readers.tables import refuse_other_than_texts, table_lists
from lightning_rerank.data.readers.unread import (
    other_docid,
    refuse_unread,
    refuse_unread_labels,
    warn_of_unread,
)
from lightning_rerank.data.trec import is_run, scored
from lightning_rerank.errors import InputError

_NAME_THEM = (
    "Name the columns, as in data.columns.query=NAME data.columns.passage=NAME "
    "data.columns.label=NAME. If there is no header, number them, as in data.columns.query=1 "
    "data.columns.positive=2 data.columns.negative=3"
)


def read_lists(
    path: str | Path, limit: int | None = None, options: ReadOptions | None = None
) -> list[RankingList]:
    """All of `stream_lists`, in memory."""
    return list(stream_lists(path, limit, options))


def stream_lists(
    path: str | Path,
    limit: int | None = None,
    options: ReadOptions | None = None,
    report: Report | None = None,
) -> Iterator[RankingList]:
    """The lists at `path`, or only the first `limit` of them.

    Missing ids count from 1: `auto-q3` is the third list, and `auto-d2` a list's second candidate.
    """
    if limit is not None and limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}")
    options, report = options or ReadOptions(), report or Report(str(path))
    report.notes.clear()
    source = partial(_with_qids, os.fspath(path), options, report)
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
    refuse_unread(report, options)  # A key may first appear on any line.
    warn_of_unread(report, options)
    for note, count in report.notes.items():
        report.warn(f"{path}: {count} {note}.")


def _with_qids(path: str, options: ReadOptions, report: Report) -> Iterator[RankingList]:
    for number, ranking in enumerate(_unchecked(path, options, report), start=1):
        yield ranking if ranking.qid else replace(ranking, qid=f"auto-q{number}")


def _unchecked(path: str, options: ReadOptions, report: Report) -> Iterator[RankingList]:
    if unknown := options.columns.keys() - ROLES:
        raise InputError(f"data.columns has {min(unknown)!r}, not one of {ROLES}")
    try:
        if is_collection(path):
            yield from collection_lists(path, options, report)
        elif not open_records(path, options.split) and is_run(path):
            yield from run_lists(path, options, report)
        else:
            yield from _file_lists(path, options, report)
    except UnknownColumns as error:
        if not str(error).startswith(path):  # It is about the qrels.
            raise
        refuse_unread(report, options)
        of_ids = ". Ids in the corpus take the role docid, or positive_id and negative_id"
        raise InputError(f"{error}. {_NAME_THEM}{of_ids * bool(options.corpus)}") from None


def _file_lists(path: str, options: ReadOptions, report: Report) -> Iterator[RankingList]:
    """Whole lists come as they are read, until a row makes the rest wait for the file's end."""

    def parts(columns: Chosen) -> Iterator[tuple[str, Part]]:
        own = Report(path, quiet=True)
        chosen = replace(options, columns={**options.columns, **columns})
        yield from parts_of(_items(path, chosen, own), own.notes)

    items = _items(path, options, report)
    for number, item in enumerate(items):
        if number == 0:
            refuse_unread(report, options)
        if isinstance(item, RankingList):
            if number == 0 and options.corpus and "positive" in report.roles:
                refuse_other_than_texts([item], options, report)
            yield item
            continue
        rest = chain([item], items)
        if number == 0:
            refuse_unread_labels(parts, report, options)
        if number == 0 and "docid" not in options.columns and (docid := other_docid(parts, report)):
            del report.roles["docid"]
            options = replace(options, columns=options.columns | {"docid": docid})
            rest = chain(_items(path, options, report))
        yield from table_lists(parts_of(scored(rest), report.notes), options, report)
        return


def _items(path: str, options: ReadOptions, report: Report) -> Iterator[Row | RankingList]:
    if records := open_records(path, options.split):
        return Shapes(options, report).read(records)
    schema = SCHEMA._replace(ignored=options.ignored)
    return grid_rows(path, schema, options.chosen, report, options.split)
