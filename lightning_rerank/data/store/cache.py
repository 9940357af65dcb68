"""Converting a large source once, and knowing when that has to be done again."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from hashlib import blake2b
from pathlib import Path

import msgspec
from filelock import FileLock

from lightning_rerank.data.files import huggingface
from lightning_rerank.data.files.columns import Report
from lightning_rerank.data.files.workbooks import file_and_sheet
from lightning_rerank.data.labelling import read_labelled
from lightning_rerank.data.readers import ReadOptions, irds
from lightning_rerank.data.store.shelf import MemoryShelf, Shelf
from lightning_rerank.errors import InputError

MAPPED_FROM = 8_000_000
"""Bytes of source files. Less is read in a moment, and needs no cache."""
VARIABLE = "LIGHTNING_RERANK_CACHE"

log = logging.getLogger(__name__)


def open_shelf(path: str, limit: int | None, options: ReadOptions, drop_unjudged: bool) -> Shelf:
    sources = [each for each in (path, options.topics, options.corpus, options.qrels) if each]
    files = {file: file.stat() for source in sources for file in _files(source)}
    versions = [_dataset_version(source, options) for source in sources]
    if sum(stat.st_size for stat in files.values()) < MAPPED_FROM and not any(versions):
        keep = partial(MemoryShelf, drop_unjudged=drop_unjudged)
        return read_labelled(path, limit, options, keep)[0]

    from lightning_rerank.data.store.mapped import MappedShelf, write_shelf  # Slow to import.

    # Users who share a cache folder cannot read each other's entries, so each has their own.
    user = os.getuid() if hasattr(os, "getuid") else None
    paths = [Path(each).absolute() for each in sources]
    name = digest(user, paths, path, limit, options, drop_unjudged)
    # The change time also moves when a copy keeps the old size and modification time.
    stamps = [(file, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in files.items()]
    file = _folder() / f"{name}-{digest(stamps, versions, _our_code())}.arrow"
    report, report_file = Report(path), file.with_suffix(".report.json")

    def reused() -> Shelf:
        told = msgspec.json.decode(report_file.read_bytes(), type=list[tuple[int, str]])
        shelf = MappedShelf(file, drop_unjudged)
        for level, message in told:
            report.tell(level, message)
        return shelf

    with suppress(OSError, ValueError, msgspec.DecodeError):  # Not there yet, or damaged.
        return reused()
    partial_file = file.with_name(f"{name}.partial")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_name(f"{name}.lock")):
            with suppress(OSError, ValueError, msgspec.DecodeError):
                return reused()  # Another rank held the lock.
            log.info(f"Converting {path}, once, into {file.parent}.")
            for outdated in file.parent.glob(f"{name}-*"):
                outdated.unlink()
            try:
                write = partial(write_shelf, partial_file, drop_unjudged=drop_unjudged)
                read_labelled(path, limit, options, write, report)
                report_file.write_bytes(msgspec.json.encode(report.told))
                partial_file.replace(file)
            finally:
                partial_file.unlink(missing_ok=True)
            return MappedShelf(file, drop_unjudged)
    except OSError as error:
        raise InputError(
            f"{path} cannot be cached in {file.parent} ({error}): set {VARIABLE} to another folder"
        ) from None


def remembered(beside: Path, key: str, compute: Callable[[], str]) -> str:
    """A value that takes a walk through the cache file `beside`, and goes when that file does."""
    file = beside.with_suffix(f".{key}.txt")
    with suppress(OSError):
        if (text := file.read_text()).endswith("\n"):
            return text.strip()
    value = compute()
    with suppress(OSError):  # In a read-only cache, it only costs the walk again.
        file.write_text(f"{value}\n")
    return value


def digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=12).hexdigest()


def _folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = os.environ.get(VARIABLE) or Path(caches, "lightning-rerank")
    return Path(folder).expanduser().absolute()


def _files(source: str) -> Iterator[Path]:
    """A folder's are those that a reader might open: at its top, or one level down."""
    root = Path(file_and_sheet(source)[0]).expanduser().resolve()
    found = sorted([*root.glob("*.*"), *root.glob("qrels/*"), *root.glob("*/*.arrow")])
    return (file for file in (root, *found) if file.is_file())


def _dataset_version(source: str, options: ReadOptions) -> str:
    """For the sources whose files another library keeps."""
    if irds.is_dataset(source):
        return irds.version(source)
    return huggingface.version(source, options.split) if huggingface.is_dataset(source) else ""


def _our_code() -> str:
    """A release that reads a file differently must not use what an older one made of it."""
    return digest([file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py"))])
