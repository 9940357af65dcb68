"""Rankings that are kept until an evaluation ends, so that an interrupted one can go on."""

import hashlib
from importlib.metadata import distributions
from pathlib import Path

import msgspec

from lightning_rerank.evaluation.cost import Cost
from lightning_rerank.ranking.ranked import Ranked

SAVED_WORK = ".progress"

_PACKAGES = ("lightning-rerank", "torch", "transformers")
_LARGEST_READ = 2**30  # Bytes. Reading a large model's shards would take as long as loading it.


class Piece(msgspec.Struct):
    """The work on one group of queries: each one's rankings."""

    rankings: list[list[Ranked]]
    cost: Cost


class SavedWork:
    """The first pieces of one job. It is found by `identity`: all that could change them."""

    def __init__(self, folder: Path, identity: object) -> None:
        described = msgspec.msgpack.encode([identity, _versions()])
        self._folder = folder / SAVED_WORK / hashlib.blake2b(described, digest_size=16).hexdigest()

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


def describe_files(folder: str | Path | None) -> dict[str, str]:
    """Changes when a model folder's files do. A hub name has none: its commit identifies it."""
    path = Path(folder).expanduser() if folder else None
    files = sorted(filter(Path.is_file, path.iterdir())) if path and path.is_dir() else []
    return {file.name: _describe(file) for file in files}


def _describe(file: Path) -> str:
    status = file.stat()
    if status.st_size > _LARGEST_READ:
        return f"{status.st_size} bytes at {status.st_mtime_ns}"
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
