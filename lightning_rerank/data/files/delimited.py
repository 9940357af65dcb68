"""CSV and TSV text to cells."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import cache, partial
from itertools import chain, islice, tee

from lightning_rerank.data.lines import MAX_LINE, locate, raw_lines
from lightning_rerank.errors import InputError

DELIMITERS = "\t,;|"
SPACES = " "
"""Runs of whitespace, as in TREC's files."""
HEAD_ROWS = 50

Cells = tuple[int, list[str]]
"""The number of a row's first line, and its stripped cells."""


def read_cells(path: str, delimiter: str) -> Iterator[Cells]:
    """Every row that is not empty."""
    csv.field_size_limit(MAX_LINE)
    if delimiter == SPACES:
        rows: Iterator[Cells] = enumerate(map(str.split, raw_lines(path)), start=1)
    else:
        rows = _tab_rows(path) if delimiter == "\t" else _csv_rows(path, delimiter)
    for number, row in rows:
        if any(cells := list(map(str.strip, row))):
            yield number, cells


def read_head(path: str, delimiter: str) -> list[Cells]:
    """The first rows, as far as they parse: the delimiter is only a guess here."""
    head: list[Cells] = []
    with suppress(_BadQuotes):
        head.extend(islice(read_cells(path, delimiter), HEAD_ROWS))
    return head


class _BadQuotes(InputError):
    pass


def _csv_rows(path: str, delimiter: str) -> Iterator[Cells]:
    reader = csv.reader(raw_lines(path), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            yield number, row
            number = reader.line_num + 1
    except csv.Error as error:
        raise _BadQuotes(
            f"{locate(path, number)}: {error}; a quoted cell ends with a quote, and doubles those "
            "inside it"
        ) from None


def _tab_rows(path: str) -> Iterator[Cells]:
    """Spreadsheets quote cells as in CSV, but in MS MARCO's files a quote is only a character."""
    (lines,) = tee(enumerate(raw_lines(path), start=1), 1)
    quotes_cells = cache(partial(_quotes_cells, path))
    for number, line in lines:
        row = line.split("\t")
        if line.startswith('"') or '\t"' in line:
            reader = csv.reader(_from(line, lines), delimiter="\t", strict=True)
            try:
                quoted = next(reader)
            except csv.Error:
                quoted = []
            is_quoted: bool | None = bool(quoted)
            if quoted and _may_be_rows(quoted, islice(_from(line, lines), reader.line_num)):
                is_quoted = len(quoted) == len(row) and quotes_cells()
            if is_quoted is None:
                raise InputError(
                    f"{locate(path, number)}: its quote may open a cell that ends on line "
                    f"{number + reader.line_num - 1}, or be a character. Save the table as CSV or "
                    "JSON Lines"
                )
            if is_quoted:
                row = quoted
                for _ in range(reader.line_num - 1):
                    next(lines)
        yield number, row


def _from(line: str, later: Iterator[tuple[int, str]]) -> Iterator[str]:
    return chain([line], (text for _, text in copy(later)))


def _may_be_rows(quoted: list[str], lines: Iterator[str]) -> bool:
    """Whether the lines of a row with a quoted cell are as well rows of their own."""
    if not any("\t" in cell and "\n" in cell for cell in quoted):
        return False
    rows = [line.split("\t") for line in lines if line.strip()]
    return all(len(row) == len(rows[0]) and row[0].strip() for row in rows)


def _quotes_cells(path: str) -> bool | None:
    """A program that does leaves no quote outside of its cells. None if the file does not show."""
    lines, originals = tee(raw_lines(path))
    reader, done, shows = csv.reader(lines, delimiter="\t", strict=True), 0, False
    try:
        for row in reader:
            text, done = "".join(islice(originals, reader.line_num - done)), reader.line_num
            if any('"' in cell and cell.replace('"', '""') not in text for cell in row):
                return False
            shows = shows or text.count('"') > 2
    except csv.Error:
        return False
    return shows or None
