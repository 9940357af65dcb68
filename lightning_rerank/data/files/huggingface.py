"""Hugging Face datasets: `hf:NAME[:CONFIG[:SPLIT]]`, or a folder that `save_to_disk` wrote."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lightning_rerank.data.files.extras import import_extra
from lightning_rerank.errors import InputError
from lightning_rerank.settings.run import SplitName

_PREFIX = "hf:"
_SPLITS = {"train": ("train",), "val": ("validation", "dev", "val"), "test": ("test",)}


def is_dataset(path: str) -> bool:
    marks = ("state.json", "dataset_dict.json")
    return path.startswith(_PREFIX) or any(Path(path, m).expanduser().is_file() for m in marks)


def version(path: str, split: SplitName) -> str:
    """Changes with the content."""
    return str(_open(path, split)._fingerprint)


def read_rows(path: str, split: SplitName) -> Iterator[dict[str, Any]]:
    for batch in _open(path, split).iter(batch_size=256):
        yield from (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))


def _open(path: str, split: SplitName) -> Any:
    """From version 4, `datasets` has no way to run a dataset's script."""
    datasets = import_extra("datasets", path)
    named = ""
    try:
        if path.startswith(_PREFIX):
            name, config, named, *_ = *path.removeprefix(_PREFIX).split(":", 2), "", ""
            loaded = datasets.load_dataset(str(Path(name).expanduser()), config or None)
        else:
            loaded = datasets.load_from_disk(Path(path).expanduser())
    except Exception as error:  # Its errors share no narrower base class.
        raise InputError(f"{path}: cannot be loaded: {error.__cause__ or error}") from error
    if not isinstance(loaded, dict):
        return loaded
    wanted = (named,) if named else _SPLITS[split]
    if found := [name for name in wanted if name in loaded]:
        return loaded[found[0]]
    how = "hf:NAME:CONFIG:SPLIT" if path.startswith(_PREFIX) else "its subfolder"
    raise InputError(f"{path} has no split {wanted[0]!r}. Name one of {list(loaded)} as {how}")
