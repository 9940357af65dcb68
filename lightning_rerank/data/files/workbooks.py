"""A workbook's sheets as rows of cells: `book.xlsx`, or `book.xlsx:SHEET` for one of them."""

from pathlib import Path
from typing import Any

from lightning_rerank.data.files.columns import Report, words
from lightning_rerank.data.files.delimited import Cells
from lightning_rerank.data.files.values import as_text
from lightning_rerank.data.lines import starts_with
from lightning_rerank.errors import InputError
from lightning_rerank.settings.run import SplitName

_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SPLITS = {
    "train": {"train", "training"},
    "val": {"val", "validation", "dev"},
    "test": {"test", "testing"},
}


def is_workbook(path: str) -> bool:
    return starts_with(file_and_sheet(path)[0], _ZIP, _XLS)


def file_and_sheet(path: str) -> tuple[str, str]:
    """No sheet's name can hold a colon."""
    file, _, sheet = path.rpartition(":")
    is_sheet = starts_with(file, _ZIP, _XLS) and not Path(path).expanduser().exists()
    return (file, sheet) if is_sheet else (path, "")


def read_sheets(path: str, report: Report) -> dict[str, list[Cells]]:
    """The visible sheets that hold anything, by name."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    file, wanted = file_and_sheet(path)
    try:
        with Path(file).expanduser().open("rb") as stream:  # By content, not by its name.
            book = CalamineWorkbook.from_filelike(stream)
        if wanted and wanted not in book.sheet_names:
            raise InputError(f"{file} has no sheet {wanted!r}, only {book.sheet_names}")
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        for hidden in [] if wanted else sorted(set(book.sheet_names) - set(names)):
            report.warn(f"{path}: the hidden sheet {hidden!r} is not read.")
        sheets = {n: _rows(book, n) for n in ([wanted] if wanted else names)}
    except CalamineError as error:
        raise InputError(f"{path}: cannot be read as a workbook: {error}") from None
    return {name: rows for name, rows in sheets.items() if rows}


def of_split(path: str, sheets: list[str], split: SplitName | None) -> list[str]:
    """All the sheets, unless their names tell training from test data."""
    named = {
        name: [sheet for sheet in sheets if spellings & set(words(sheet))]
        for name, spellings in _SPLITS.items()
    }
    if split is None or len(sheets) == 1 or not any(named.values()):
        return sheets
    if not named[split]:
        raise InputError(
            f"{path} has no sheet for the {split} split. Name one of {sheets}, as in "
            f"{path}:{sheets[0]}"
        )
    return named[split]


def _rows(book: Any, name: str) -> list[Cells]:
    from python_calamine import CellError, MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument, whose merged cells read as empty ones.
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, _) in merged:
        for row in grid[top + 1 : bottom + 1]:
            row[left : left + 1] = grid[top][left : left + 1]
    rows = (
        [each.value if isinstance(each, CellError) else as_text(each, "").strip() for each in row]
        for row in grid
    )
    return [(number, cells) for number, cells in enumerate(rows, start=1) if any(cells)]
