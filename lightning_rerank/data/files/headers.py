"""Where a table starts, and what its columns are called."""

import re
from collections import Counter
from itertools import compress, count
from typing import NamedTuple

from lightning_rerank.data.files.columns import Chosen, Layout, Schema
from lightning_rerank.data.files.delimited import Cells

_NUMBERED = re.compile(r"[1-9]\d*(\+[1-9]\d*)*")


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
