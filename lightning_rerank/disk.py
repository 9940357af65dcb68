"""Writing results so that neither a kill nor a second process can spoil them."""

import hashlib
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from lightning_rerank.errors import InputError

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
