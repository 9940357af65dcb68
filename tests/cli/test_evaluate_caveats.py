"""Figures that mean nothing, wherever a command shows them."""

import csv
import json

import pytest

from lightning_rerank.data.trec import write_run
from tests.runs import metrics

QIDS = range(100)


@pytest.fixture
def files(tmp_path):
    """Lists with these labels in turn, and a run that ranks them perfectly."""

    def write(*rows, score=None, name="lists"):
        labels = {qid: rows[qid % len(rows)] for qid in QIDS}
        lines = (
            {
                "qid": qid,
                "query": "q",
                "segment": "all",
                "candidates": [
                    {"docid": n, "text": "t", "label": label, "score": score}
                    for n, label in enumerate(own)
                ],
            }
            for qid, own in labels.items()
        )
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
        run = {qid: {n: y - n / 1000 for n, y in enumerate(own)} for qid, own in labels.items()}
        write_run(tmp_path / "run", run)
        return f"run={tmp_path / 'run'}", f"data.test={tmp_path / name}.jsonl"

    return write


@pytest.mark.parametrize(
    ("rows", "score", "overrides", "figure", "reason"),
    [
        ([[1, 1, 1]], None, [], "nDCG@10", "every candidate is equally relevant"),
        ([[0, 1, 0]], None, ["metrics=[AP]", "relevant_from=2"], "AP(rel=2)", "no label reaches 2"),
        ([[0, 0.3, 0.01]], None, ["metrics=[RR]"], "RR", "the labels are rates between 0 and 1"),
        ([[0, 0, 1]] * 99 + [[0, 1, 0]], None, [], "first_stage", "99 of 100 lists are sorted"),
        ([[0, 1, 0]], 0, [], "first_stage", "all the scores are equal"),
    ],
)
def test_a_void_figure_is_marked_everywhere_and_gets_no_verdict(
    evaluate, files, capsys, rows, score, overrides, figure, reason
):
    folder = evaluate(*files(*rows, score=score), *overrides)
    result, printed = metrics(folder), capsys.readouterr()
    (caveat,) = result["caveats"]
    assert (caveat["figures"], caveat["is_void"]) == ([figure], True)
    assert reason in caveat["reason"]
    assert "p_value" not in json.dumps(result)
    name = figure.replace("_", " ")
    for text in (printed.out + printed.err, (folder / "report.html").read_text()):
        assert text.count(f"{name}†") >= 2  # In the verdict and in the table.
        assert f"† {name}: {reason}" in text
        assert "Significantly" not in text


def test_sound_figures_beside_void_ones_are_still_tested(evaluate, files, tmp_path):
    write_run(tmp_path / "old", {qid: {0: 2, 1: 1} for qid in QIDS})
    recall = "weighted_recall={depths:[1],shares:[1]}"
    result = metrics(evaluate(*files([0, 0.3, 0], score=0), f"baseline={tmp_path / 'old'}", recall))
    assert {key: list(tests) for key, tests in result["significance"].items()} == {
        "baseline": ["nDCG@10"]
    }
    assert result["verdict"].startswith("Significantly better than the baseline")
    assert "weighted recall" not in result["verdict"]


def test_the_joint_verdict_counts_no_gain_over_an_arbitrary_order(
    evaluate, files, tmp_path, capsys
):
    files([0, 1, 0], score=0, name="tied")
    run, _ = files([0, 1, 0], name="real")
    folder = evaluate(run, f"data.test=[{tmp_path}/real.jsonl,{tmp_path}/tied.jsonl]")
    printed = capsys.readouterr().out
    assert "better on 1 of 2 test sets, and worse on 0. On 1, a test would mean nothing" in printed
    assert printed.count("0.6309†") == 1
    with (folder / "tests.csv").open(encoding="utf-8") as file:
        real, tied = csv.DictReader(file)
    assert (real["wins"], real["notes"], tied["p"]) == ("100", "", "")
    assert "arbitrary" in tied["notes"]
