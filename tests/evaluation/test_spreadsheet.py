import csv

import pytest

from lightning_rerank.evaluation.files import as_csv, write_csv


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1"])
def test_a_formula_stays_text(text):
    assert next(csv.reader([as_csv([[text]])])) == [f"'{text}"]


def test_other_cells_read_back_unchanged(tmp_path):
    write_csv(tmp_path / "table.csv", [["a=b", 'é,"\n=1', -0.5, None]])
    with (tmp_path / "table.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [["a=b", 'é,"\n=1', "-0.5", ""]]
