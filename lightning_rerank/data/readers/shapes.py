"""What each record is, by its own keys: a whole list in some tool's format, or a table's row."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from lightning_rerank.data.files.columns import Report
from lightning_rerank.data.files.grids import Row, UnknownColumns
from lightning_rerank.data.files.records import Record
from lightning_rerank.data.files.rows import RecordRows
from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.readers.candidates import contrasted
from lightning_rerank.data.readers.contrastive import Conversation, Swift, Tevatron
from lightning_rerank.data.readers.options import ReadOptions
from lightning_rerank.data.readers.passages import candidates_at, has_sides, is_whole
from lightning_rerank.data.readers.requests import (
    Hits,
    ListRecord,
    PlainRequest,
    RankedHits,
    Request,
)
from lightning_rerank.data.readers.roles import ENTRY, SCHEMA
from lightning_rerank.errors import InputError

_FORMATS: dict[str, type[ListRecord]] = {
    "candidates": Request,
    "hits": Hits,
    "positive_messages": Swift,
    "messages": Conversation,
    "conversations": Conversation,
    "positive_passages": Tevatron,
}
_LIST_ROLES = ("query", *ListRecord.__struct_fields__)


class Shapes:
    def __init__(self, options: ReadOptions, report: Report) -> None:
        self._chosen, self._report = options.chosen, report
        self._learns_order = options.split != "test" and not options.qrels
        schema = SCHEMA._replace(ignored=options.ignored)
        self._rows = RecordRows(schema, self._chosen, report)
        # In BGE's files, `pos` is no position, and only `qid` is a list's id.
        bge = schema._replace(names={**SCHEMA.names, "qid": ["qid"]})
        self._bge = RecordRows(bge, {**self._chosen, "positive": "pos"}, report)
        self._seen: dict[tuple[type, str], set[str]] = {}

    def read(self, records: Iterator[Record]) -> Iterator[Row | RankingList]:
        for number, record in enumerate(records):
            fields, chosen = record.fields, self._chosen
            key = next(filter(fields.__contains__, _FORMATS), None) and _format_key(fields)
            is_bge = not key and type(fields.get("pos")) in (list, str)
            is_bge = is_bge and chosen.get("positive", "pos") == "pos" != chosen.get("positive_id")
            if number == 0:
                # A run's files share `columns`, so a whole list need not have a table's.
                if key or is_bge or list in map(type, fields.values()):
                    chosen = {r: name for r, name in chosen.items() if r in _LIST_ROLES[2:]}
                if not all(SCHEMA.named(list(fields), *each) for each in chosen.items()):
                    raise InputError(f"{record.origin}: {SCHEMA.mismatch(list(fields), chosen)}")
            yield self._list(record, _FORMATS[key]) if key else self._row(record, is_bge)

    def _row(self, record: Record, is_bge: bool) -> Row | RankingList:
        try:
            origin, row = (self._bge if is_bge else self._rows).row(record)
        except UnknownColumns as error:
            keys = ", ".join(_FORMATS)
            raise UnknownColumns(f"{error}, and a whole list needs one of {keys}") from None
        if row.get("query") == "":  # Only in a spreadsheet does it continue the row above.
            raise InputError(f"{origin}: query is blank")
        notes = self._report.notes
        if is_bge and record.fields.get("prompt"):
            notes["lists have a `prompt`, which is written for BGE's models and is not used"] += 1
        if not (has_sides(row) and "query" in row and (is_bge or is_whole(row))):
            return origin, row
        candidates = contrasted(candidates_at(origin, row), notes)
        rest = row.get("instruction", ""), row.get("segment", ""), origin
        return RankingList(row.get("qid", ""), row["query"], candidates, *rest)

    def _list(self, record: Record, kind: type[ListRecord]) -> RankingList:
        kind = RankedHits if kind is Hits and self._learns_order else kind
        keys = record.fields.keys()
        if self._chosen:
            record = Record(record.origin, self._renamed(record.fields, kind))
        try:
            parsed = record.parse(PlainRequest if kind is Request else kind)
        except InputError:
            parsed = record.parse(kind)
        self._note(kind, "", keys)
        for key in kind.nested:
            self._note(kind, f"{key}.", set().union(*record.fields.get(key) or ()))
        try:
            return replace(parsed.to_list(self._report.notes), origin=record.origin)
        except InputError as error:
            raise InputError(f"{record.origin}: {error}") from None

    def _renamed(self, fields: dict[str, Any], kind: type[ListRecord]) -> dict[str, Any]:
        """A chosen key replaces a list's own, but only stands in for a candidate's."""
        chosen = self._chosen
        fields = fields | {r: fields[chosen[r]] for r in _LIST_ROLES if chosen.get(r) in fields}
        for key in kind.nested:
            for role in chosen.keys() & ENTRY.names:
                usual = next((name for name in kind.roles.get(role, ()) if "." in name), None)
                for entry in fields[key] if usual and type(fields.get(key)) is list else ():
                    if type(entry) is dict and chosen[role] in entry:
                        own = str(usual).partition(".")[2]
                        if entry.setdefault(own, entry[chosen[role]]) is entry[chosen[role]]:
                            self._report.add({role: [f"{key}.{chosen[role]}"]})
        return fields

    def _note(self, kind: type[ListRecord], prefix: str, keys: Any) -> None:
        seen = self._seen.setdefault((kind, prefix), set())
        if not seen.issuperset(keys):
            seen.update(keys)
            names = [prefix + key for key in sorted(keys)]
            chosen = {role: [name] for role, name in self._chosen.items() if role in _LIST_ROLES}
            usual = {r: [n for n in each if n in names] for r, each in kind.roles.items()}
            found = usual | {role: each for role, each in chosen.items() if each[0] in names}
            self._report.add({role: each for role, each in found.items() if each}, names)


def _format_key(fields: dict[str, Any]) -> str | None:
    for key in _FORMATS:
        value = fields.get(key)
        # A list of plain texts under one of these names is read by its name, as any other.
        if value is not None and not (type(value) is list and value and type(value[0]) is str):
            if key == "messages" and "rejected_response" in fields:
                return "positive_messages"
            # Tevatron has one kind of negatives. Records with more are read by their names too.
            others = (name for name in fields if name != "negative_passages")
            return None if key == "positive_passages" and any("neg" in n for n in others) else key
    return None
