"""CSV and TSV text to cells."""

import csv
from collections.abc import Iterator
from copy import copy
from itertools import chain, islice, tee

from lightning_rerank.data.lines import MAX_LINE, locate, raw_lines
from lightning_rerank.errors import InputError

DELIMITERS = "\t,;|"
_HEAD_ROWS = 30

Cells = tuple[int, list[str]]
"""The number of a row's first line, and its stripped cells."""


def read_cells(path: str, delimiter: str) -> Iterator[Cells]:
    """Every row that is not empty."""
    csv.field_size_limit(MAX_LINE)
    rows = _tab_rows(path) if delimiter == "\t" else _csv_rows(path, delimiter)
    for number, row in rows:
        if any(cells := [cell.strip() for cell in row]):
            yield number, cells


def read_head(path: str, delimiter: str) -> list[Cells]:
    """The first rows, as far as they parse: the delimiter is only a guess here."""
    head: list[Cells] = []
    try:
        head.extend(islice(read_cells(path, delimiter), _HEAD_ROWS))
    except _BadQuotes:
        return head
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
    for number, line in lines:
        row = line.split("\t")
        if line.startswith('"') or '\t"' in line:
            ahead = chain([line], (text for _, text in copy(lines)))
            reader = csv.reader(ahead, delimiter="\t", strict=True)
            try:
                quoted = next(reader)
            except csv.Error:
                quoted = []
            # A cell with both is two stray quotes, with the rows between them.
            if quoted and not any("\t" in cell and "\n" in cell for cell in quoted):
                row = quoted
                for _ in range(reader.line_num - 1):
                    next(lines)
        yield number, row
