"""A shelf in an Arrow file, whose pages all the processes on a machine share."""

import mmap
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import msgpack

from lightning_rerank.data.labelling import Labelled
from lightning_rerank.data.store.shelf import INDEX, index_row, targets_row

# Packed, a list is read back many times as fast as from nested columns.
_SCHEMA = pa.schema(dict.fromkeys(("index", "query", "targets", "list"), pa.large_binary()))
_BATCH_BYTES = 1 << 20
_READS_BETWEEN_RELEASES = 64
_DECODER = msgpack.Decoder(Labelled)


def write_shelf(path: Path, lists: Iterable[Labelled], drop_unjudged: bool) -> None:
    """For its owner alone, whoever may read the folder: it holds all of the source's text."""
    path.unlink(missing_ok=True)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        with pa.ipc.new_file(file, _SCHEMA) as writer:
            for rows in _batches(lists, drop_unjudged):
                columns = [_column(cells) for cells in zip(*rows, strict=True)]
                writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=_SCHEMA))
        file.flush()
        os.fsync(file.fileno())


def _batches(lists: Iterable[Labelled], drop_unjudged: bool) -> Iterator[list[tuple[bytes, ...]]]:
    rows: list[tuple[bytes, ...]] = []
    size = 0
    for each in lists:
        index = np.array(index_row(each, drop_unjudged), INDEX).tobytes()
        targets, packed = targets_row(each, drop_unjudged).tobytes(), msgpack.encode(each)
        rows.append((index, each.ranking.query.encode(), targets, packed))
        if (size := size + len(packed)) > _BATCH_BYTES:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _column(cells: tuple[bytes, ...]) -> Any:
    """`pa.array` would import pandas, to ask whether this is a series."""
    offsets = np.cumsum([0, *map(len, cells)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(cells))]
    return pa.Array.from_buffers(pa.large_binary(), len(cells), buffers)


class MappedShelf:
    """It pickles as its path."""

    def __init__(self, path: Path, drop_unjudged: bool) -> None:
        self.path = path
        self.drop_unjudged = drop_unjudged
        with path.open("rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._reader = pa.ipc.open_file(pa.py_buffer(self._map))
        self._reads = 0
        self._lists = pa.chunked_array(self._chunks("list"))
        self.index = np.concatenate([_values(chunk, INDEX) for chunk in self._chunks("index")])

    def __reduce__(self) -> tuple[type, tuple[Path, bool]]:
        return MappedShelf, (self.path, self.drop_unjudged)

    def __getitem__(self, row: int) -> Labelled:
        self._reads += 1
        if self._reads % _READS_BETWEEN_RELEASES == 0:
            self._release()
        return _DECODER.decode(self._lists[row].as_buffer())

    def queries(self) -> Iterator[str]:
        return (query.decode() for chunk in self._chunks("query") for query in chunk.to_pylist())

    def targets(self) -> Iterator[np.ndarray]:
        return (_values(chunk, np.float32).reshape(-1, 2) for chunk in self._chunks("targets"))

    def _chunks(self, column: str) -> Iterator[Any]:
        for number in range(self._reader.num_record_batches):
            yield self._reader.get_batch(number).column(column)
            self._release()

    def _release(self) -> None:
        """The pages stay in the system's cache, but schedulers stop counting them as ours."""
        if hasattr(self._map, "madvise"):
            self._map.madvise(mmap.MADV_DONTNEED)


def _values(chunk: Any, dtype: Any) -> np.ndarray:
    """A copy of all the column's cells, end to end."""
    _, offsets, data = chunk.buffers()
    end = np.frombuffer(offsets, np.int64)[len(chunk)]
    return np.frombuffer(data[:end].to_pybytes(), dtype)
