"""Lists from tables with a pair or a triple in each row. A query's rows need not be together."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import Any

from msgspec.structs import replace

from lightning_rerank.data.files import columns
from lightning_rerank.data.files.rows import Row
from lightning_rerank.data.files.values import as_number
from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.readers.candidates import (
    MAX_CANDIDATES,
    contrasted,
    in_neutral_order,
    is_in_label_order,
    numbered,
)
from lightning_rerank.data.readers.spool import Spool
from lightning_rerank.errors import InputError

_ID = re.compile(r"[A-Za-z_-]*\d[\da-f-]*")
_SAMPLE = 200  # Lists that show how a table is sorted.


def _unnamed(rows: list[list[str]]) -> Sequence[str] | None:
    first = rows[0]
    if len(first) == 4 and first[0].isdigit() and first[1].isdigit():
        return "qid", "docid", "query", "passage"  # MS MARCO's top 1000.
    if len(first) != 3 or not any(" " in cell for row in rows for cell in row[1:2]):
        return None  # Passages have spaces, and ids have none.
    if all(_ID.fullmatch(row[0]) for row in rows):
        return None
    if _is_label(first[2]):
        return "query", "passage", "label"
    seconds, thirds = ({row[place] for row in rows if len(row) > place} for place in (1, 2))
    # Grades in words are short, and recur where passages do not.
    most_words = max(len(cell.split()) for cell in thirds)
    has_grades = most_words == 1 or (most_words <= 3 and 1 < len(thirds) <= len(seconds) / 2)
    has_labels = len(rows) > 1 and all(_is_label(row[-1]) for row in rows[1:])
    is_header = " " not in first[1] + first[2]
    return None if has_grades or has_labels or is_header else ("query", "positive", "negative")


def _is_label(cell: str) -> bool:
    try:
        as_number(cell, "label", decimal_comma=True)
    except InputError:
        return False
    return True


SCHEMA = columns.Schema(
    {
        "qid": columns.QID,
        "docid": columns.DOCID,
        "query": columns.QUERY,
        "passage": (*columns.PASSAGE, "atext", "answer", "sentence", "sentence2"),
        "positive": ("positive", "pos", "positive_passage"),
        "negative": ("negative", "neg", "negative_passage"),
        "label": columns.LABEL,
        **{role: (role,) for role in ("title", "score", "teacher_score", "instruction", "segment")},
    },
    required=[("query", "passage"), ("query", "positive")],
    unnamed=_unnamed,
)


def table_lists(rows: Iterator[Row], notes: Counter[str]) -> Iterator[RankingList]:
    """Rows belong together by their qid or, where there is none, by their query."""
    has_triples = False

    def parts() -> Iterator[tuple[str, RankingList]]:
        nonlocal has_triples
        for (qid, query), together in groupby(rows, lambda r: (r[1].get("qid", ""), r[1]["query"])):
            while chunk := list(islice(together, MAX_CANDIDATES)):
                origin, first = chunk[0]
                has_triples = _is_triple(first)
                candidates = tuple(each for _, row in chunk for each in _candidates(row))
                rest = first.get("instruction", ""), first.get("segment", ""), origin
                key = f"id {qid}" if qid else f"text {query}"
                yield key, RankingList(qid, query, candidates, *rest)

    with Spool(parts(), RankingList) as spool:
        sample = (_joined(spool[key], has_triples) for key in islice(spool, _SAMPLE))
        unscored = (each for each in sample if all(c.score is None for c in each.candidates))
        is_sorted = not has_triples and is_in_label_order(unscored)
        for key in spool:
            ranking = _joined(spool[key], has_triples)
            if has_triples:
                candidates = contrasted(list(dict.fromkeys(ranking.candidates)), notes)
            elif is_sorted:
                notes["lists are put in a neutral order, as the table is sorted by label"] += 1
                candidates = in_neutral_order(ranking.candidates)
            else:
                candidates = numbered(ranking.candidates)
            yield replace(ranking, candidates=candidates)


def _is_triple(row: dict[str, Any]) -> bool:
    """Beside a passage, a lone `pos` is its position."""
    return "positive" in row and ("negative" in row or "passage" not in row)


def _candidates(row: dict[str, Any]) -> list[Candidate]:
    if _is_triple(row):
        sides = ((row["positive"], 1.0), (row.get("negative"), 0.0))
        return [Candidate("", text, label=label) for text, label in sides if text]
    numbers = row.get("label"), row.get("score"), row.get("teacher_score")
    return [Candidate(row.get("docid", ""), row["passage"], row.get("title", ""), *numbers)]


def _joined(parts: Iterator[RankingList], has_triples: bool) -> RankingList:
    first = next(parts)
    candidates = list(first.candidates)
    for part in parts:
        if part.query != first.query:
            raise InputError(
                f"{part.origin}: qid {part.qid!r} has the query {part.query[:60]!r}, "
                f"but {first.query[:60]!r} in {first.origin}"
            )
        candidates += part.candidates
        # Triples repeat their positive, so they need twice the room until they are merged.
        if len(candidates) > MAX_CANDIDATES * 2:
            candidates = list(dict.fromkeys(candidates)) if has_triples else candidates
            if len(candidates) > MAX_CANDIDATES:
                break  # It will be refused.
    if len(candidates) == 1 and not candidates[0].text:
        raise InputError(f"{first.origin}: {first.query!r} has no passage. Is it a row of totals?")
    return replace(first, candidates=tuple(candidates))
