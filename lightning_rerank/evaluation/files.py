"""What results are called, and the files that hold each query's."""

import csv
import io
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import PerQuery

METRICS_FILE, RUN_FILE = "metrics.json", "run.trec"
VALIDATION_RUN_FILE = "validation.trec"
EVALUATIONS = "eval"
"""The folder, in a training run's, that holds a folder for each evaluation."""

FIRST_STAGE, BASELINE = "first_stage", "baseline"
RERANKED, SHUFFLED = "reranked", "reranked_shuffled"
VALIDATED = FIRST_STAGE, RERANKED, SHUFFLED
"""The systems that a training run reports."""
START = "start"
"""What its model scored before the first step."""

MEASURE = "nDCG@10"
"""Validation always has it, and the audit uses no other."""

PER_QUERY_FILE = "per_query.json"

Cell = str | float | None

_FORMULA_STARTS = ("=", "+", "-", "@")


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


def as_csv(rows: Iterable[Iterable[Cell]]) -> str:
    """Text that would run as a formula gets a leading apostrophe. Pass numbers as numbers."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_inert, row) for row in rows)
    return text.getvalue()


def write_csv(path: Path, rows: Iterable[Iterable[Cell]]) -> None:
    path.write_text(as_csv(rows), encoding="utf-8", newline="")


def _as_inert(cell: Cell) -> Cell:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
