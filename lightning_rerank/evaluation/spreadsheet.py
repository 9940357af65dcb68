"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

Cell = str | float | None

_FORMULA_STARTS = ("=", "+", "-", "@")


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
