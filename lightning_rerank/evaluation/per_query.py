"""`per_query.json`, which lets runs be tested against each other long after they ended."""

from collections.abc import Mapping
from pathlib import Path

import msgspec

from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import PerQuery

PER_QUERY_FILE = "per_query.json"


def write_per_query(folder: Path, values: Mapping[str, PerQuery]) -> None:
    """`values` is by system, such as `first_stage` and `reranked`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / PER_QUERY_FILE).write_bytes(msgspec.json.encode(dict(values)) + b"\n")


def read_per_query(folder: Path) -> dict[str, PerQuery]:
    path = folder / PER_QUERY_FILE
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, PerQuery])
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not values by system, measure and qid ({error})") from None
