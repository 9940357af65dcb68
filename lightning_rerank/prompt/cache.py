"""Remembering what was worked out from users' texts, within a fixed amount of memory."""

import sys
from collections import OrderedDict
from collections.abc import Callable
from hashlib import blake2b
from typing import Generic, TypeVar

Value = TypeVar("Value")

_ENTRY_BYTES = 160  # The key, and its place in the dictionary.


def text_key(text: str, setting: str) -> bytes:
    """Stands for the text and all else that the result depends on, so that no text is kept."""
    digest = blake2b(f"{len(setting)} {setting}".encode(errors="surrogatepass"), digest_size=16)
    digest.update(text.encode(errors="surrogatepass"))
    return digest.digest()


class BoundedCache(Generic[Value]):
    """Forgets the least recently used values once they take more than `capacity` bytes."""

    def __init__(self, capacity: int, size_of: Callable[[Value], int] = sys.getsizeof) -> None:
        self._values: OrderedDict[bytes, Value] = OrderedDict()
        self._size_of = size_of
        self._free = capacity

    def get(self, key: bytes) -> Value | None:
        if (value := self._values.get(key)) is not None:
            self._values.move_to_end(key)
        return value

    def add(self, key: bytes, value: Value) -> None:
        """`key` must be a new one."""
        self._values[key] = value
        self._free -= _ENTRY_BYTES + self._size_of(value)
        while self._free < 0:
            self._free += _ENTRY_BYTES + self._size_of(self._values.popitem(last=False)[1])
