"""Sources whose items have named fields: JSON, Parquet and Hugging Face datasets."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from lightning_rerank.data.files import huggingface
from lightning_rerank.data.files.workbooks import is_workbook
from lightning_rerank.data.lines import MAX_LINE, locate, read_lines, starts_with
from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.settings.run import SplitName

T = TypeVar("T")

_OBJECT = re.compile(r'{"[^"\t]+": ?[^\t]*$')
_decode = msgspec.json.Decoder(dict).decode


class Record(NamedTuple):
    origin: str
    fields: dict[str, Any]

    def parse(self, kind: type[T]) -> T:
        return _convert(self.fields, kind, self.origin)


class InMemory(str):
    """Records that go wherever a path does. Its text is their name in messages."""

    rows: Any


def as_source(given: Any, name: str) -> Any:
    """A path, several paths, or records, from whatever Python callers give."""
    if given is None or isinstance(given, str | Path):
        return given and str(given)
    if (
        isinstance(given, Mapping)
        or not isinstance(given, Iterable)
        or hasattr(given, "to_records")
    ):
        raise InputError(
            f"{name} must be a path, a Dataset or a list of dicts, not {type(given).__name__}"
        )
    rows = given if hasattr(given, "features") else list(given)
    if rows and isinstance(rows, list) and all(isinstance(each, str | Path) for each in rows):
        if name != "train":
            raise InputError(f"{name} takes one file")
        return list(map(str, rows))
    source = InMemory(f"<{name}>")
    source.rows = rows
    return source


def open_records(path: str, split: SplitName) -> Iterator[Record] | None:
    """None for a text table, a workbook or a run."""
    if isinstance(path, InMemory):
        records = _numbered(f"{path}, item", map(_plain, path.rows))
    elif huggingface.is_dataset(path):
        records = _numbered(f"{path}, row", huggingface.read_rows(path, split))
    elif Path(path).expanduser().is_fifo():
        raise InputError(f"{path} is a pipe, which cannot be read twice: save it to a file")
    elif starts_with(path, b"PAR1"):
        records = _numbered(f"{path}, row", _parquet_rows(path))
    elif is_workbook(path):
        return None
    else:
        start, *below = (line for _, line in islice(read_lines(path), 3))
        if start == "{" or (start[0] == "[" and start[1:].lstrip()[:1] in ("", "{", "]")):
            records = _numbered(f"{path}, item", _json_items(path))
        elif start[0] == "{" or any(map(_OBJECT.match, below)):
            records = _json_lines(path)
        else:
            return None
    if (first := next(records, None)) is None:
        raise InputError(f"{path}: there is nothing in it")
    return chain([first], records)


def _plain(row: Any) -> Any:
    """NumPy's and torch's numbers become Python's."""
    fields = msgspec.to_builtins(
        row, enc_hook=lambda other: other.tolist() if hasattr(other, "tolist") else str(other)
    )
    if isinstance(row, RankingList):
        del fields["origin"]
    return fields


def _convert(value: Any, kind: type[T], origin: str) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)  # "2" reads as 2.
    except msgspec.ValidationError as error:
        raise InputError(f"{origin}: {error}") from None


def _json_lines(path: str) -> Iterator[Record]:
    for number, line in read_lines(path):
        origin = locate(path, number)
        try:
            fields = _decode(line)
        except msgspec.DecodeError:
            fields = _convert(_python_json(line, origin), dict, origin)
        yield Record(origin, fields)


def _numbered(prefix: str, values: Iterator[Any]) -> Iterator[Record]:
    for number, value in enumerate(values, start=1):
        origin = f"{prefix} {number}"
        yield Record(origin, value if type(value) is dict else _convert(value, dict, origin))


def _python_json(text: str, origin: str) -> Any:
    """Read the bare NaN and Infinity that `json.dumps` writes, so that a message can name them."""
    try:
        value = json.loads(text)
        msgspec.json.encode(value)  # `json` lets through lone surrogates, which break tokenizers.
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, " * ("\n" in text) + f"column {error.colno}"
        raise InputError(f"{origin}: not valid JSON at {place} ({error.msg})") from None
    except UnicodeEncodeError as error:
        half = error.object[error.start]
        raise InputError(f"{origin}: {half!a} is half of a Unicode character") from None
    return value


def _json_items(path: str) -> Iterator[Any]:
    """A JSON document can only be parsed whole, so it has a line's limit."""
    lines: list[str] = []
    size = 0
    for number, line in read_lines(path):
        lines += [""] * (number - 1 - len(lines)) + [line]
        if (size := size + len(line)) > MAX_LINE:
            raise InputError(
                f"{path}: a JSON array is limited to {MAX_LINE:,} characters; write JSON Lines, "
                "one object on each line"
            )
    value = _python_json("\n".join(lines), path)
    yield from value if isinstance(value, list) else [value]


def _parquet_rows(path: str) -> Iterator[dict[str, Any]]:
    from pyarrow import ArrowException, parquet  # Slow to import.

    try:
        # Unbuffered, a row group is read whole, and many files are one row group.
        with parquet.ParquetFile(
            Path(path).expanduser(), buffer_size=1 << 20, pre_buffer=False
        ) as file:
            for batch in file.iter_batches(batch_size=256, use_threads=False):
                yield from batch.to_pylist()
    except (ArrowException, OSError) as error:
        raise InputError(f"{path}: cannot be read as Parquet: {error}") from None
