"""Whether a table has a header, and how one without can be read."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, count, pairwise
from typing import NamedTuple

from lightning_rerank.data.files.columns import Chosen, Layout, Schema
from lightning_rerank.data.files.delimited import Cells
from lightning_rerank.data.files.values import is_number

_NUMBERED = re.compile(r"[1-9]\d*(\+[1-9]\d*)*")

_TOKEN = re.compile(r"[!-~]+")
_ID = re.compile(r"(?=\D*\d)[\w.:/#-]+", re.ASCII)
_LONGEST_NAME = 60
_HIGHEST_GRADE = 10

Rows = list[list[str]]
"""Of equal length."""


class Start(NamedTuple):
    line: int
    header: list[str]
    """The columns' numbers, if the table has no header."""
    chosen: Chosen
    layouts: list[Layout]
    """Empty if it has one."""


def find_start(head: list[Cells], schema: Schema, chosen: Chosen, *, ragged: bool) -> Start | None:
    """`ragged` lets rows differ in length even with no header."""
    is_numbered = all(map(_NUMBERED.fullmatch, chosen.values())) and schema.suffices(chosen)
    if head and head[0][1] == [str(n) for n in range(len(head[0][1]))]:
        is_numbered = False  # These are the names that pandas makes up.
    names = {} if is_numbered else chosen
    is_header = ("\t" not in "".join(row) and schema.is_header(row, names) for _, row in head)
    end = next(compress(count(), is_header), len(head))
    above = below_title(head[:end])
    if above and not names and (ragged or len({len(row) for _, row in above}) == 1):
        [(width, _)] = Counter(len(row) for _, row in above).most_common(1)
        width = max(len(trimmed(row)) for _, row in above if len(row) == width)
        rows = [(row + [""] * width)[:width] for _, row in above]
        layouts = _numbered(chosen, width) if is_numbered else width > 1 and schema.layouts(rows)
        # Two cells above a header are a title and its date as well as an id and its text.
        if layouts and (end == len(head) or width > 2):
            header = [str(n + 1) for n in range(width)]
            return Start(above[0][0], header, _as_chosen(layouts[0]), layouts)
    return Start(head[end][0], trimmed(head[end][1]), names, []) if end < len(head) else None


def below_title(head: list[Cells]) -> list[Cells]:
    start = next((n for n, (_, row) in enumerate(head) if sum(map(bool, row)) > 1), len(head))
    return head[start:]


def trimmed(cells: list[str]) -> list[str]:
    return cells[: max(place for place, cell in enumerate(cells) if cell) + 1]


def spellings(schema: Schema) -> set[str]:
    """Every header has one of these, which is quick to look for in each row."""
    names = [name for role in schema.required[0] for name in schema.names[role]]
    cases = str.lower, str.upper, str.title, str.capitalize
    return {case(n).replace("_", s) for n in names for case in cases for s in ("_", " ", "-", "")}


def _numbered(chosen: Chosen, width: int) -> list[Layout]:
    roles = {int(n): role for role, numbers in chosen.items() for n in numbers.split("+")}
    return [[roles.get(n + 1, "") for n in range(width)]] * (max(roles) <= width)


def _as_chosen(layout: Layout) -> Chosen:
    return {
        role: "+".join(str(n + 1) for n, each in enumerate(layout) if each == role)
        for role in filter(None, layout)
    }


def list_layouts(rows: Rows) -> list[Layout]:
    first, second, *rest = zip(*rows, strict=True)
    if are_ids(first) or all(map(_TOKEN.fullmatch, first + second)):
        if len(rest) == 2 and are_ids(second) and not any(map(_are_numbers, rest)):
            return [("qid", "docid", "query", "passage")]  # MS MARCO's top 1000.
        return run_layouts(rows)
    if len(rest) == 1 and _are_numbers(rest[0]):
        return _pair_layouts(rows, "docid" if are_ids(second) else "passage")
    if len(rest) == 1 and _are_triples(rows):
        return [("query", "positive", "negative")]
    if len(rest) in (2, 4) and set(rest[-1]) <= {"0", "1"}:
        return _rocketqa_layouts(first, [second, *rest[1:-1:2]], rest[:-1:2])
    return []


def run_layouts(rows: Rows) -> list[Layout]:
    width = len(rows[0])
    if width in (4, 5) and all(row[1] in ("0", "Q0") for row in rows):
        return [("qid", "", "docid", *(["label"] if width == 4 else ["rank", "score"]))]
    if width not in (3, 4) or any(" " in row[1] for row in rows):
        return []
    by_query: dict[str, list[list[float]]] = {}
    try:
        for qid, _, *numbers in rows:
            by_query.setdefault(qid, []).append([float(each.replace(",", ".")) for each in numbers])
    except ValueError:
        return []
    columns = [[[row[n] for row in each] for each in by_query.values()] for n in range(width - 2)]
    if width == 3:
        return [("qid", "docid", role) for role in _number_roles(columns[0])]
    orders = [("rank", "score"), ("score", "rank")]
    ranked = [order for order, each in zip(orders, columns, strict=True) if _are_ranks(each)]
    return [("qid", "docid", *order) for order in ranked or orders]


def id_and(text: str, id_: str, rows: Rows) -> list[Layout]:
    """An id, then its text."""
    if len(rows[0]) != 2:
        return []
    ids, texts = zip(*rows, strict=True)
    is_reversed = are_ids(texts) and not are_ids(ids)
    has_header = len(ids) > 1 and are_ids(ids[1:]) and not re.search(r"\d", ids[0])
    is_split_wrongly = all(re.search(r'[\t,;|"]', each) for each in ids)
    return [] if is_reversed or has_header or is_split_wrongly else [(id_, text)]


def are_ids(cells: Sequence[str]) -> bool:
    return all(map(_ID.fullmatch, cells))


def _are_numbers(cells: Sequence[str]) -> bool:
    """A few that are not get an error that names their line."""
    return any(cells) and is_number(cells[0]) and sum(map(is_number, cells)) > len(cells) / 2


def _pair_layouts(rows: Rows, passage: str) -> list[Layout]:
    by_query: dict[str, list[str]] = {}
    for query, _, number in rows:
        by_query.setdefault(query, []).append(number)
    if rows[0] == ["0", "1", "2"] or by_query[rows[0][0]] == [""]:
        return []  # The header that pandas makes up, or one that lacks a name.
    counts_up = all(each == [str(n + 1) for n in range(len(each))] for each in by_query.values())
    may_be_ranks = counts_up and len(by_query) < len(rows)
    return [("query", passage, role) for role in ["label", "rank"][: 1 + may_be_ranks]]


def _are_triples(rows: Rows) -> bool:
    """Whether the first row can be neither a header, nor a passage with its grade in words."""
    _, seconds, thirds = zip(*rows, strict=True)
    if not any(thirds) or are_ids(seconds):
        return False
    # A name does not recur in its column, and there are fewer grades than passages.
    recurs = any(row[:2] == rows[0][:2] and row[2] != thirds[0] for row in rows) or (
        seconds.count(seconds[0]) > 1 and len(set(thirds)) >= len(set(seconds))
    )
    return recurs or all(map(is_no_name, rows[0][1:]))


def _rocketqa_layouts(
    queries: Sequence[str], titles: Sequence[Sequence[str]], texts: Sequence[Sequence[str]]
) -> list[Layout]:
    """Most of its titles are empty or `-`. Others must not be ids, passages or the queries."""
    if any(_are_numbers(each) or are_ids(each) or not any(each) for each in texts):
        return []
    if any(are_ids(each) or all(map(is_no_name, each)) for each in titles):
        return []
    if len(titles) == 2:
        return [("query", "positive_title", "positive", "negative_title", "negative", "")]
    pairs = set(zip(queries, titles[0], strict=True))
    may_be_queries = len(pairs) == len(set(queries)) and not set(titles[0]) & {"", "-"}
    with_qids = [("qid", "query", "passage", "label")] * may_be_queries
    return [("query", "title", "passage", "label"), *with_qids]


def is_no_name(cell: str) -> bool:
    return cell.endswith((".", "。", "।", "۔")) or len(cell) > _LONGEST_NAME  # noqa: RUF001


def _number_roles(lists: list[list[float]]) -> list[str]:
    """A run is written best first, so its ranks rise and its scores fall."""
    values = [value for each in lists for value in each]
    steps = [after - before for each in lists for before, after in pairwise(each)]
    if not all(value.is_integer() for value in values):
        return ["score", "rank"] if steps and min(steps) > 0 else ["score"]  # Distances rise.
    if steps and max(values) > 1:
        if _are_ranks(lists):
            return ["rank"]
        if max(steps) < 0 or (max(steps) == 0 and max(values) > _HIGHEST_GRADE):
            return ["score"]
    return ["rank", "score", "label"]


def _are_ranks(lists: list[list[float]]) -> bool:
    rise = all(a < b and a.is_integer() for each in lists for a, b in pairwise(each))
    return rise and min(map(min, lists)) in (0, 1)
