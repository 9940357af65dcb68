"""Neighbouring rows of one query, taken together."""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import count, groupby, islice
from operator import itemgetter

from msgspec import Struct

from lightning_rerank.data.files.grids import Row
from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.readers.candidates import MAX_CANDIDATES
from lightning_rerank.data.readers.passages import candidates_at, has_sides, is_whole, lacks_texts


class Shape(IntEnum):
    """Where a query's rows differ in shape, the highest counts."""

    FINISHED = 0
    PAIRS = 1
    ARRAYS = 2
    """Passages and their labels as two lists."""
    IDS = 3
    SIDES = 4
    """Positives and negatives."""


class Part(Struct, array_like=True):
    shape: Shape
    lacks_texts: bool
    ranking: RankingList


def parts_of(items: Iterable[Row | RankingList], notes: Counter[str]) -> Iterator[tuple[str, Part]]:
    """Each with its list's key. Rows belong together by their qid, or else by their query."""
    numbers = count()
    for (qid, query, _), together in groupby(_with_queries(items, notes), itemgetter(0)):
        while chunk := [item for _, item in islice(together, MAX_CANDIDATES)]:
            if isinstance(first := chunk[0], RankingList):
                yield f"list {next(numbers)}", Part(Shape.FINISHED, False, first)
                continue
            origin, row = first
            whole = is_whole(row)
            key = f"list {next(numbers)}" if whole else f"id {qid}" if qid else f"text {query}"
            candidates = tuple([c for each in chunk for c in candidates_at(*each)])  # type: ignore[misc]
            rest = row.get("instruction", ""), row.get("segment", ""), origin
            ranking = RankingList(qid, query, candidates, *rest)
            yield key, Part(_shape(row, whole), lacks_texts(row), ranking)


def _with_queries(
    items: Iterable[Row | RankingList], notes: Counter[str]
) -> Iterator[tuple[tuple[str, str, object], Row | RankingList]]:
    """Each item after its qid, its query, and what else its neighbours must share with it."""
    above = "", ""
    for number, item in enumerate(items):
        if isinstance(item, RankingList):
            yield ("", "", number), item
            continue
        row = item[1]
        own = row.get("qid", ""), row.get("query", "")
        if type(row.get("passage")) is not str and is_whole(row):
            yield (*own, number), item
            continue
        if own != above and _continues(own, above) and _has_passage(item):
            notes["rows lack their query or qid, and take the one above, as merged cells do"] += 1
        else:
            above = own
        yield (*above, ("passage" in row, "positive" in row, "docid" in row)), item


def _continues(own: tuple[str, str], above: tuple[str, str]) -> bool:
    """A spreadsheet saves merged cells as empty ones, apart from the first."""
    return own[0] in ("", above[0]) and own[1] in ("", above[1])


def _has_passage(row: Row) -> bool:
    """As a row of totals has not."""
    return any(each.text or (lacks_texts(row[1]) and each.docid) for each in candidates_at(*row))


def _shape(row: dict, whole: bool) -> Shape:
    if has_sides(row):
        return Shape.SIDES
    return Shape.IDS if "passage" not in row else Shape.ARRAYS if whole else Shape.PAIRS
