"""The rows of any table, with each value under its role."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from lightning_rerank.data.files.columns import Chosen, Columns, Report, Schema
from lightning_rerank.data.files.grids import Row, UnknownColumns, grid_rows
from lightning_rerank.data.files.records import Record, open_records
from lightning_rerank.data.files.values import NUMBERS, as_number, as_text
from lightning_rerank.errors import InputError
from lightning_rerank.settings.run import SplitName

_TEXTS = ("passage", "positive", "negative")


def read_rows(path: str, schema: Schema, report: Report, split: SplitName) -> Iterator[Row]:
    """For tables whose columns have the usual names. `split` picks a dataset's part."""
    if records := open_records(path, split):
        return map(RecordRows(schema, {}, report).row, records)
    return grid_rows(path, schema, {}, report)


class RecordRows:
    """Each record's own keys tell its roles, so that a file may mix shapes."""

    def __init__(self, schema: Schema, chosen: Chosen, report: Report, prefix: str = "") -> None:
        self._schema, self._chosen, self._report, self._prefix = schema, chosen, report, prefix
        self._columns = lru_cache(maxsize=256)(self._match)
        self._inside = cache(self._entries)

    def row(self, record: Record) -> Row:
        try:
            return record.origin, self._values(record.fields)
        except InputError as error:
            raise type(error)(f"{record.origin}: {error}") from None

    def _values(self, fields: dict[str, Any]) -> dict[str, Any]:
        columns = self._columns(tuple(fields))
        if columns and None in fields.values():
            # Parquet gives each row the keys of all the shapes in its file.
            needed = (name for role in self._schema.required[-1] for name in columns.get(role, ()))
            if all(fields[name] is None for name in needed):
                given = tuple(name for name, value in fields.items() if value is not None)
                columns = self._columns(given) or columns
        if not columns:
            where = f"in {self._prefix[:-1]}, " * bool(self._prefix)
            raise UnknownColumns(where + self._schema.mismatch(list(fields), self._chosen))
        values: dict[str, Any] = {}
        for role, names in columns.items():
            if len(names) > 1:
                values[role] = tuple(self._typed(role, name, fields[name]) for name in names)
            elif type(value := fields[names[0]]) is str and role not in NUMBERS:
                values[role] = value
            else:
                values[role] = self._typed(role, names[0], value)
        return values

    def _match(self, keys: tuple[str, ...]) -> Columns:
        schema = self._schema
        chosen = {r: name for r, name in self._chosen.items() if schema.named(keys, r, name)}
        columns = schema.match(keys, chosen) if schema.is_header(keys, chosen) else {}
        named = {role: [self._prefix + name for name in names] for role, names in columns.items()}
        self._report.add(named, (self._prefix + name for name in keys))
        return columns

    def _typed(self, role: str, name: str, value: Any) -> Any:
        if self._schema.entries and role not in ("qid", "query", "instruction", "segment"):
            if type(value) is list:
                if role in NUMBERS:
                    return [as_number(each, role) for each in value]
                return [e if type(e) is str else self._item(role, name, e) for e in value]
            if type(value) is dict and role in _TEXTS:
                return self._inside(name)._values(value)
        return as_number(value, role) if role in NUMBERS else as_text(value, role)

    def _item(self, role: str, name: str, value: Any) -> Any:
        if role in _TEXTS and type(value) is not dict:
            ids = "docid" if role == "passage" else f"{role}_id"
            raise InputError(
                f"{name} must hold texts or objects, not {str(value)[:30]}. If it holds ids, set "
                f"data.columns.{ids}={name}"
            )
        return self._typed(role, name, value)

    def _entries(self, name: str) -> "RecordRows":
        schema = self._schema.entries or self._schema
        chosen = {role: each for role, each in self._chosen.items() if role in schema.names}
        return RecordRows(schema, chosen, self._report, f"{self._prefix}{name}.")
