"""Writing results so that no kill or second process spoils them, and no user's file is lost."""

import hashlib
import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec
from filelock import FileLock, Timeout

from lightning_rerank.errors import InputError

_Digests = dict[str, str | None]
"""By path within the folder. None stands for any content."""


LOCK_FILE = ".lock"
_SCRATCH = ".lightning-rerank-scratch-"


@contextmanager
def locked(folder: Path, *, wait_seconds: float = 0) -> Iterator[None]:
    """Makes the folder, and holds it for this process."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK_FILE).acquire(wait_seconds)
    except Timeout:
        raise InputError(f"Another process is writing to {folder}") from None
    with lock:
        for leftover in folder.glob(f"{_SCRATCH}*"):  # Of a process that was killed.
            shutil.rmtree(leftover)
        yield


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """A temporary folder in `folder`, and so on its disk."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=_SCRATCH, dir=folder) as name:
        yield Path(name)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C and SIGTERM back until the block has ended."""
    gets_signals = threading.current_thread() is threading.main_thread()
    held: list[int] = []
    try:
        with ExitStack() as undo:
            for each in (signal.SIGINT, signal.SIGTERM) if gets_signals else ():
                handler = signal.signal(each, lambda number, _: held.append(number))
                undo.callback(signal.signal, each, handler)
            yield
    finally:
        for number in held:
            signal.raise_signal(number)


def file_digest(file: Path) -> str:
    """Of its content. A process reads a file again only once it has changed."""
    status = file.stat()
    return _digest(
        file.absolute(), status.st_ino, status.st_size, status.st_ctime_ns, status.st_mtime_ns
    )


@lru_cache(maxsize=4096)
def _digest(file: Path, *_stamps: int) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


class _Record(msgspec.Struct, omit_defaults=True):
    files: _Digests = {}
    arriving: _Digests = {}
    """Those that are being moved in. After a kill, a name may hold the old file or the new."""
    claimed: list[str] = []
    """Those that are written in place. They may not exist yet."""


@dataclass(frozen=True)
class Ledger:
    folder: Path
    command: str
    recognise: Callable[[Path], Iterable[str]] = lambda _: ()
    """Tells the command's files in a folder that has no ledger."""
    by_content: bool = True
    """Whether a file that has been edited counts as the user's."""

    @property
    def path(self) -> Path:
        return self.folder / f".written-by-{self.command}.json"

    @property
    def is_half_written(self) -> bool:
        return bool(self._read().arriving)

    def files(self) -> list[str]:
        return list(self._own())

    def check(self, names: Iterable[str]) -> None:
        """Refuses to go on if writing these would harm a file that is not the command's."""
        own = self._own()
        for name in names:
            path, parents = self.folder / name, PurePosixPath(name).parents[:-1]
            taken = [path] * (os.path.lexists(path) and name not in own)
            taken += filter(Path.is_file, (self.folder / parent for parent in parents))
            if taken:
                is_edited = name in self._read().files
                how = "has changed since {} wrote it" if is_edited else "was not written by {}"
                raise InputError(
                    f"{taken[0]} {how.format(f'`{self.command}`')}, so it is never replaced. "
                    "Move it away, or write somewhere else."
                )

    def claim(self, names: Sequence[str]) -> None:
        """For files that are written in place, such as a log."""
        self.check(names)
        self._write(self._own(), claimed=sorted({*self._read().claimed, *names}))

    def remove(self, names: Iterable[str]) -> None:
        """Those of them that are the command's, in this order, and the folders that it empties."""
        own = self._own()
        for name in filter(own.__contains__, names):
            self._unlink(name)
        if remaining := self._own():
            self._write(remaining, claimed=[])
        else:
            self.path.unlink(missing_ok=True)

    def _own(self) -> _Digests:
        record = self._read()
        claimed = dict.fromkeys(record.claimed)
        return {
            name: digest
            for name, digest in (*record.files.items(), *record.arriving.items(), *claimed.items())
            if (path := self.folder / name).is_file() and digest in (None, self._digest(path))
        }

    def _digest(self, file: Path) -> str | None:
        return file_digest(file) if self.by_content else None

    def _unlink(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)
        with suppress(OSError):  # It stops at the first that holds anything.
            for parent in PurePosixPath(name).parents[:-1]:
                (self.folder / parent).rmdir()

    def _read(self) -> _Record:
        try:
            record = msgspec.json.decode(self.path.read_bytes(), type=_Record)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            found = (name for name in self.recognise(self.folder) if (self.folder / name).is_file())
            return _Record({name: self._digest(self.folder / name) for name in found})
        # A folder may come from anyone, and must not have files outside it deleted.
        for name in map(Path, (*record.files, *record.arriving, *record.claimed)):
            if name.anchor or ".." in name.parts:
                raise InputError(f"{self.path} lists {name}, which is outside its folder")
        return record

    def _write(
        self, files: _Digests, arriving: _Digests | None = None, claimed: list[str] | None = None
    ) -> None:
        kept = self._read().claimed if claimed is None else claimed
        record = _Record(files, arriving or {}, kept)
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as file:
            file.write_bytes(msgspec.json.format(msgspec.json.encode(record)))


class Draft(NamedTuple):
    """New files for a ledger's folder, laid out in a scratch folder as they will be there."""

    folder: Path
    outdated: Iterable[str] = ()
    """The earlier files that must go, even if nothing takes their place."""


def publish(drafts: Mapping[Ledger, Draft], marker: str = "") -> None:
    """Moves all the drafts in or, on a collision or Ctrl-C, none.

    `marker` is the file that says that the rest is whole, so it leaves first and arrives last.
    """
    plans = []
    for ledger, draft in drafts.items():
        files = filter(Path.is_file, draft.folder.rglob("*"))
        new = {file.relative_to(draft.folder).as_posix(): ledger._digest(file) for file in files}
        ledger.check(new)
        own = ledger._own()
        plans.append((ledger, draft.folder, own, new, own.keys() & {*draft.outdated}))

    with uninterrupted():
        for ledger, _, own, new, _ in plans:
            ledger._write(own, arriving=new)
        for ledger, source, own, new, outdated in plans:
            for name in sorted(outdated - new.keys() | {marker} & own.keys(), key=marker.__ne__):
                ledger._unlink(name)
            for name in sorted(new, key=marker.__eq__):
                (ledger.folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(source / name, ledger.folder / name)
        for ledger, _, own, new, outdated in plans:
            ledger._write({name: own[name] for name in own.keys() - outdated} | new)
