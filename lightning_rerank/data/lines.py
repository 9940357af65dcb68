"""The one place where a user's text file is opened."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from xopen import xopen

from lightning_rerank.errors import InputError

MAX_LINE = 64_000_000
"""Characters. A thousand documents of ten thousand words fit."""


def read_lines(path: str | Path) -> Iterator[tuple[int, str]]:
    """Yield the number and stripped text of each non-blank line of a UTF-8 file, gzipped or not."""
    empty = True
    for number, line in enumerate(raw_lines(path), start=1):
        if text := line.strip():
            empty = False
            yield number, text
    if empty:
        raise InputError(f"{path}: the file is empty")


def raw_lines(path: str | Path) -> Iterator[str]:
    """Every line as it stands, since blank cells and lines mean something in a table."""
    try:
        with xopen(Path(path).expanduser(), encoding="utf-8-sig", threads=0) as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), start=1):
                if len(line) > MAX_LINE:
                    raise InputError(
                        f"{locate(path, number)}: longer than the limit of {MAX_LINE:,} "
                        "characters; write one list or row on each line"
                    )
                yield line.removeprefix("\ufeff")  # Files joined with `cat` each bring a mark.
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except IsADirectoryError:
        raise InputError(f"{path}: this is a folder, not a file") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except EOFError:
        raise InputError(f"{path}: the compressed file is truncated") from None
    except Exception as error:  # The decompressors' errors share no narrower base class.
        raise InputError(f"{path}: cannot be read: {error}") from error


def starts_with(path: str, *signatures: bytes) -> bool:
    """Whether this is a file of one of these binary formats."""
    try:
        if not (file := Path(path).expanduser()).is_file():
            return False
        with file.open("rb") as stream:
            return stream.read(8).startswith(signatures)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error}") from None


def locate(path: str | Path, number: int) -> str:
    """How messages name a line."""
    return f"{path}, line {number}"
