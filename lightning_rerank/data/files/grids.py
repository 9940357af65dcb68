"""The rows of CSV, TSV and workbooks, with each cell under its role."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

from lightning_rerank.data.files import workbooks
from lightning_rerank.data.files.columns import Chosen, Columns, Report, Schema
from lightning_rerank.data.files.delimited import (
    DELIMITERS,
    HEAD_ROWS,
    SPACES,
    Cells,
    read_cells,
    read_head,
)
from lightning_rerank.data.files.headers import (
    Start,
    below_title,
    find_start,
    is_no_name,
    spellings,
    trimmed,
)
from lightning_rerank.data.files.values import NUMBERS, as_number, is_number
from lightning_rerank.errors import InputError
from lightning_rerank.settings.run import SplitName

Row = tuple[str, dict[str, Any]]
"""Where it was read, and its values by role: floats or None for the numeric roles, else text.

A role with several columns has a tuple of them.
"""


class UnknownColumns(InputError):
    """Nothing in the file reads as this table's header."""


def grid_rows(
    path: str, schema: Schema, chosen: Chosen, report: Report, split: SplitName | None = None
) -> Iterator[Row]:
    if workbooks.is_workbook(path):
        return _workbook_rows(path, schema, chosen, report, split)
    delimiter, start = _text_start(path, schema, chosen, report)
    return _rows(f"{path}, line", read_cells(path, delimiter), start, schema, report, delimiter)


def _text_start(path: str, schema: Schema, chosen: Chosen, report: Report) -> tuple[str, Start]:
    """Of the delimiters that make a table, the one that takes the fewest lines for a title."""
    heads = {delimiter: read_head(path, delimiter) for delimiter in DELIMITERS}
    found = {d: find_start(head, schema, chosen, ragged=d == "\t") for d, head in heads.items()}
    if starts := {delimiter: start for delimiter, start in found.items() if start}:
        line = min(start.line for start in starts.values())
        first, *others = (delimiter for delimiter, start in starts.items() if start.line == line)
        if others and first != "\t":  # Prose has commas, but no tabs.
            raise InputError(f"{path}: both {first!r} and {others[0]!r} make columns; add a header")
        return first, starts[first]
    if start := find_start(read_head(path, SPACES), schema, chosen, ragged=False):
        roles = start.chosen or schema.match(start.header, {})
        if all(role in NUMBERS or role.endswith("id") for role in roles):
            return SPACES, start
    raise _unknown(path, heads.values(), schema, chosen, report)


def _workbook_rows(
    path: str, schema: Schema, chosen: Chosen, report: Report, split: SplitName | None
) -> Iterator[Row]:
    sheets = workbooks.read_sheets(path, report)
    heads = {name: rows[:HEAD_ROWS] for name, rows in sheets.items()}
    found = {name: find_start(head, schema, chosen, ragged=True) for name, head in heads.items()}
    starts = {name: start for name, start in found.items() if start}
    starts = {name: start for name, start in starts.items() if not start.layouts} or starts
    if not starts:
        raise _unknown(path, heads.values(), schema, chosen, report)
    for name in sheets:
        if name not in starts:
            report.warn(f"{path}: the sheet {name!r} is not read, as it lacks the table's header.")
    seen: dict[str, str] = {}
    names = workbooks.of_split(path, list(starts), split)
    report.add({"sheets": names}, starts)
    for name in names:
        where = f"{path}, sheet {name!r}, row"
        for origin, values in _rows(where, sheets[name], starts[name], schema, report, ""):
            texts = repr([values.get(role) for group in schema.required for role in group])
            if (other := seen.setdefault(texts, name)) != name:
                raise InputError(
                    f"{origin}: the sheet {other!r} has this row too, so they may be two versions. "
                    f"Name one, as in {path}:{name}"
                )
            yield origin, values


def _unknown(
    path: str, heads: Iterable[list[Cells]], schema: Schema, chosen: Chosen, report: Report
) -> UnknownColumns:
    tables = [below_title(head) or head for head in heads if head]
    header = (
        max(tables, key=lambda table: min(len(row) for _, row in table))[0][1] if tables else []
    )
    report.add({}, header)
    return UnknownColumns(f"{path}: {schema.mismatch(header, chosen)}")


def _rows(
    where: str, rows: Iterable[Cells], start: Start, schema: Schema, report: Report, delimiter: str
) -> Iterator[Row]:
    if len(start.layouts) > 1 or not schema.is_header(start.header, start.chosen):
        readings = " or ".join(f"`{' '.join(filter(None, each))}`" for each in start.layouts)
        first = " ".join(f"data.columns.{role}={n}" for role, n in start.chosen.items())
        raise InputError(
            f"{where} {start.line}: with no header, the columns may be {readings}. Add a header "
            f"that names them or, for a file of lists, number them, as in {first}"
        )
    grid = _Grid(f"{where} {start.line}", start.header, start.chosen, schema, report, delimiter)
    chosen, telling = ({}, set()) if start.layouts else (start.chosen, set(start.header) - {""})
    telling |= spellings(schema)
    width = sum(map(bool, start.header))
    has_other_names = sum(map(len, grid.columns.values())) < width
    empty = True
    for number, cells in rows:
        if number < start.line:
            # A title is narrower than its table.
            if has_other_names and sum(map(bool, cells)) >= width:
                raise InputError(
                    f"{where} {number}: this may be a row of the table, though a header seems to "
                    "follow. Start the table with its header"
                )
            report.tell(logging.INFO, f"{where} {number}: taken for a title, and not read.")
            continue
        origin = f"{where} {number}"
        # Files joined with `cat` each bring a header.
        if not telling.isdisjoint(cells):
            if is_header := schema.is_header(cells, chosen):
                other = _Grid(origin, trimmed(cells), chosen, schema, Report(""), delimiter)
                if other.columns.keys() == grid.columns.keys():
                    report.add(other.columns, cells)
                    grid = other
                    continue
            names_query = not start.layouts and grid.query.intersection(enumerate(cells))
            may_be_header = is_header or (names_query and not any(map(is_no_name, cells)))
            if may_be_header and not any(cell and is_number(cell) for cell in cells):
                raise InputError(f"{origin}: a header with other columns; give its table a file")
        empty = False
        yield origin, grid.values(origin, cells)
    if empty:
        raise InputError(f"{where.rpartition(', ')[0]}: no rows below the header")


class _Grid:
    """The rows below one header."""

    def __init__(
        self,
        origin: str,
        header: list[str],
        chosen: Chosen,
        schema: Schema,
        report: Report,
        delimiter: str,
    ) -> None:
        try:
            self.columns: Columns = schema.match(header, chosen)
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
        report.add(self.columns, header)
        places = {role: [*map(header.index, names)] for role, names in self.columns.items()}
        self._single = [(role, each[0]) for role, each in places.items() if len(each) == 1]
        self.query = {(place, header[place]) for place in places.get("query", ())}
        """The place and the name of its column."""
        self._several = [(role, each) for role, each in places.items() if len(each) > 1]
        self._numbers = [role for role in places if role in NUMBERS]
        self._last = max(map(max, places.values()))
        self._width, self._delimiter = len(header), delimiter
        # RocketQA's files, which have no header, write `-` for no title.
        self._titles = [r for r in places if r.endswith("title") and self.columns[r][0].isdigit()]

    def values(self, origin: str, cells: list[str]) -> dict[str, Any]:
        if len(cells) <= self._last or (len(cells) > self._width and any(cells[self._width :])):
            quotes = f"; a cell that holds {self._delimiter!r} or a line break needs quotes"
            raise InputError(
                f"{origin}: expected {self._width} cells, found {len(cells)}"
                + (quotes if self._delimiter else "; give each column a name")
            )
        values: dict[str, Any] = {role: cells[place] for role, place in self._single}
        for role, places in self._several:
            values[role] = tuple([cells[place] for place in places])
        for role in self._titles:
            values[role] = "" if values[role] == "-" else values[role]
        try:
            for role in self._numbers:
                values[role] = as_number(values[role], role, self._delimiter == ";")
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
        return values
