"""The rows of any table, with each value under its role."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lightning_rerank.data.files.columns import Schema
from lightning_rerank.data.files.delimited import DELIMITERS, Cells, read_cells, read_head
from lightning_rerank.data.files.records import Record
from lightning_rerank.data.files.values import as_number, as_text
from lightning_rerank.data.lines import locate
from lightning_rerank.errors import InputError

_NUMBERS = {"label", "score", "teacher_score"}

Row = tuple[str, dict[str, Any]]
"""Where it was read, and its values: floats or None for the numeric roles, else text."""


class UnknownColumns(InputError):
    """Nothing in the file reads as this table's header."""


def read_rows(
    path: str,
    opened: tuple[list[str], Iterator[Record]] | None,
    schema: Schema,
    chosen: Mapping[str, str],
) -> Iterator[Row]:
    """`opened` is what `open_records` made of the path, and `chosen` the user's column names."""
    if opened is None:
        yield from _text_rows(path, schema, chosen)
        return
    keys, records = opened
    if (columns := _match(path, schema, keys, chosen)) is None:
        raise UnknownColumns(f"{path}: {schema.mismatch(keys, chosen)}")
    required = next(roles for roles in schema.required if columns.keys() >= set(roles))
    for record in records:
        fields = record.parse(dict)
        if list(fields) != keys:  # An optional key may first appear on any line.
            keys = list(fields)
            columns = _match(record.origin, schema, keys, chosen) or columns
        if missing := [columns[role] for role in required if columns.get(role) not in fields]:
            raise InputError(f"{record.origin}: {missing[0]!r} is missing")
        yield _typed(record.origin, {role: fields.get(key) for role, key in columns.items()})


def _text_rows(path: str, schema: Schema, chosen: Mapping[str, str]) -> Iterator[Row]:
    delimiter, start, header, places = _find_columns(path, schema, chosen)
    width, empty = len(header), True
    for number, cells in read_cells(path, delimiter):
        if (
            number < start or cells[:width] == header
        ):  # Files joined with `cat` repeat their header.
            continue
        origin, empty = locate(path, number), False
        if len(cells) <= max(places.values()) or any(cells[width:]):
            raise InputError(
                f"{origin}: expected {width} cells, found {len(cells)}; a cell that holds "
                f"{delimiter!r} or a line break needs quotes"
            )
        values = {role: cells[place] for role, place in places.items()}
        yield _typed(origin, values, decimal_comma=delimiter == ";")
    if empty:
        raise InputError(f"{path}: no rows below the header")


def _find_columns(
    path: str, schema: Schema, chosen: Mapping[str, str]
) -> tuple[str, int, list[str], dict[str, int]]:
    """The delimiter, the line where the table starts, its header, and each role's place."""
    heads = {delimiter: read_head(path, delimiter) for delimiter in DELIMITERS}
    for delimiter, head in heads.items():
        for number, cells in head:
            if columns := _match(locate(path, number), schema, cells, chosen):
                places = {role: cells.index(name) for role, name in columns.items()}
                return delimiter, number, _trimmed(cells), places
    for delimiter, head in heads.items():
        table = _below_title(head)
        # In prose, commas and semicolons mean nothing unless they recur as columns do.
        if not table or chosen or (delimiter != "\t" and len({len(row) for _, row in table}) > 1):
            continue
        if roles := schema.unnamed([_trimmed(cells) for _, cells in table]):
            places = {role: place for place, role in enumerate(roles)}
            return delimiter, table[0][0], [""] * len(roles), places
    tables = [table for head in heads.values() if (table := _below_title(head))]
    widest = max(tables, key=lambda table: min(len(row) for _, row in table), default=heads["\t"])
    raise UnknownColumns(f"{path}: {schema.mismatch(widest[0][1] if widest else [], chosen)}")


def _below_title(head: list[Cells]) -> list[Cells]:
    start = next((i for i, (_, cells) in enumerate(head) if len(_trimmed(cells)) > 1), len(head))
    return head[start:]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max(place for place, cell in enumerate(cells) if cell) + 1]


def _match(
    origin: str, schema: Schema, header: Sequence[str], chosen: Mapping[str, str]
) -> dict[str, str] | None:
    try:
        return schema.match(header, chosen)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _typed(origin: str, values: dict[str, Any], *, decimal_comma: bool = False) -> Row:
    try:
        for role, value in values.items():
            if role in _NUMBERS:
                values[role] = as_number(value, role, decimal_comma=decimal_comma)
            elif type(value) is not str:
                values[role] = as_text(value, role)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return origin, values
