import pytest
from openpyxl import Workbook

from lightning_rerank.data.readers import ReadOptions, read_lists
from lightning_rerank.data.trec import read_qrels
from lightning_rerank.errors import InputError

HEADER = ["qid", "query", "title", "passage", "label"]
TIDES = [HEADER, [7, "tides", "Moon", "It pulls", 1], [7, "tides", "Moon", 1969, 0]]
ICE = [HEADER[::-1], [True, "It floats", None, "ice", "08"]]
LISTS = {
    "7": ("tides", [("Moon: It pulls", 1), ("Moon: 1969", 0)]),
    "08": ("ice", [("It floats", 1)]),
}


@pytest.fixture
def save(tmp_path):
    def save(merged=(), **sheets):
        book = Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name == "old" else "visible"
            for row in rows:
                sheet.append(row)
            for cells in merged:
                sheet.merge_cells(cells)
        book.save(tmp_path / "book")
        return tmp_path / "book"

    return save


def read(path, split="train"):
    lists = read_lists(path, options=ReadOptions(split=split))
    return {r.qid: (r.query, [(c.passage, c.label) for c in r.candidates]) for r in lists}


def test_merged_cells_below_a_title(save):
    book = save(merged=["A1:E1", "A4:A5", "B4:B5", "C4:C5"], judged=[["Judged in May"], [], *TIDES])
    assert read(book) == {"7": LISTS["7"]}


def test_every_sheet_with_the_table_is_read_and_the_others_are_named(save, caplog):
    book = save(notes=[["1 is relevant"]], sea=TIDES, old=TIDES, pole=ICE)
    assert read(book) == LISTS
    assert "sheet 'notes' is not read" in caplog.text
    assert "sheet 'old' is not read" in caplog.text
    assert read(f"{book}:pole") == {"08": LISTS["08"]}


def test_a_test_sheet_is_not_trained_on(save):
    book = save(Train=TIDES, test_set=ICE)
    assert (list(read(book)), list(read(book, "test"))) == (["7"], ["08"])
    with pytest.raises(InputError, match=r"no sheet for the val split.*book:Train"):
        read(book, "val")


def test_qrels_in_a_workbook(save):
    assert read_qrels(save(judged=[["qid", "docid", "rel"], [7, 12, 2]])) == {"7": {"12": 2}}


@pytest.mark.parametrize(
    ("sheets", "sheet", "message"),
    [
        ({"ann": TIDES, "bob": TIDES}, "", "sheet 'bob', row 2: the sheet 'ann' has this row too"),
        ({"sea": TIDES}, ":lake", "has no sheet 'lake'"),
        ({"sea": [HEADER, [7, "q", "", "a", "#N/A"]]}, "", "row 2: label '#n/a' is not a number"),
        ({"sea": [["Frage", "Absatz"], ["q", "a"]]}, "", "found 'Frage', 'Absatz'"),
    ],
)
def test_a_workbook_that_cannot_be_read_is_refused_with_the_cause(save, sheets, sheet, message):
    with pytest.raises(InputError, match=message):
        read(f"{save(**sheets)}{sheet}")


def test_a_damaged_workbook_is_named(save):
    book = save(sea=TIDES)
    book.write_bytes(book.read_bytes()[:200])
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        read(book)


def test_a_wide_title_above_an_indented_table_is_no_cause_for_warning(save, caplog):
    rows = [["Made", "by", "Ann", "in", "May"], *TIDES]
    assert read(save(judged=[[None, *row] for row in rows])) == {"7": LISTS["7"]}
    assert "WARNING" not in caplog.text
