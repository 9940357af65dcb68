"""Rankings that are kept until an evaluation ends, so that an interrupted one can go on."""

from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

import msgspec

from lightning_rerank.basis import digest
from lightning_rerank.evaluation.outcome import Cost
from lightning_rerank.ranking.driver import Ranked

SAVED_WORK = ".progress"

_PACKAGES = ("lightning-rerank", "torch", "transformers")


class Piece(msgspec.Struct):
    """The work on one group of queries: each one's rankings."""

    rankings: list[list[Ranked]]
    cost: Cost


class SavedWork:
    """The first pieces of one job. It is found by `identity`: all that could change them."""

    def __init__(self, folder: Path, identity: object) -> None:
        self._folder = folder / SAVED_WORK / digest(identity, _versions())

    def read(self) -> list[Piece]:
        pieces: list[Piece] = []
        while more := self._read_from(len(pieces)):
            pieces += more
        return pieces

    def add(self, start: int, pieces: list[Piece]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / f"{start}.msgpack").write_bytes(msgspec.msgpack.encode(pieces))

    def _read_from(self, start: int) -> list[Piece]:
        try:
            saved = (self._folder / f"{start}.msgpack").read_bytes()
            return msgspec.msgpack.decode(saved, type=list[Piece])
        except (FileNotFoundError, msgspec.DecodeError):  # A kill can cut a file short.
            return []


def _versions() -> list[str]:
    """A clone that runs without being installed has no version of its own."""
    return sorted({f"{n} {found.version}" for n in _PACKAGES for found in distributions(name=n)})


def remove_saved_work(folder: Path) -> None:
    saved = folder / SAVED_WORK
    for file in saved.glob(f"{'[0-9a-f]' * 32}/[0-9]*.msgpack"):
        file.unlink()
    for emptied in (*saved.glob(f"{'[0-9a-f]' * 32}/"), saved):
        with suppress(OSError):
            emptied.rmdir()
