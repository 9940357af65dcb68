"""Values grouped by key on disk, for files whose rows come in any order and outgrow memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from msgspec import msgpack

from lightning_rerank.errors import InputError

T = TypeVar("T")


class Spool(Generic[T]):
    def __init__(self, items: Iterable[tuple[str, T]], kind: type[T]) -> None:
        self._decode = msgpack.Decoder(kind).decode
        # With no name, it is a temporary file that even a killed process does not leave behind.
        self._database = database = sqlite3.connect("")
        encode = msgpack.Encoder().encode
        try:
            database.execute("CREATE TABLE items (key, value)")
            rows = ((key, encode(value)) for key, value in items)
            database.executemany("INSERT INTO items VALUES (?, ?)", rows)
            database.execute("CREATE INDEX by_key ON items (key)")
        except sqlite3.OperationalError as error:
            raise InputError(f"No room to sort the rows ({error}): set TMPDIR") from None

    def close(self) -> None:
        self._database.close()

    def __getitem__(self, key: str) -> Iterator[T]:
        """The key's values, in the order in which they came."""
        rows = self._database.execute("SELECT value FROM items WHERE key=? ORDER BY rowid", [key])
        return (self._decode(value) for (value,) in rows)

    def __iter__(self) -> Iterator[str]:
        """The keys, in the order in which they first came."""
        rows = self._database.execute("SELECT key FROM items GROUP BY key ORDER BY min(rowid)")
        return (key for (key,) in rows)
