import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lightning_rerank.cli.compare import main
from lightning_rerank.errors import InputError

LOW, HIGH = [0.25] * 4, [0.75] * 4


def test_a_real_run_is_read_without_torch(trained):
    script = (
        "import sys; from lightning_rerank.cli.compare import main; main(sys.argv[1:]); "
        "assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", script, trained]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "nDCG@10 on validation" in done.stdout
    assert "shuffled" in done.stdout


def test_what_is_left_out_is_listed(run, evaluation, compare, train):
    (run("good") / "checkpoints" / "step=10").mkdir(parents=True)
    (run("running") / "metrics.json").unlink()
    (run("cut") / "metrics.json").write_text('{"reranked": ')
    config = run("edited") / "config.yaml"
    config.write_text(config.read_text() + "[")
    with pytest.raises(SystemExit, match="target_modules"):
        train(Path("sweep/typo"), "model.lora.target_modules=[typo]")
    evaluation("bm25/eval/dl19", LOW)
    Path("sweep/loop").symlink_to("..")
    rows, warnings = compare(".")
    assert rows[0]["runs"] == "1"
    assert len(warnings.splitlines()) == 5
    for line in [
        "running: unfinished or failed",
        "sweep/typo: unfinished or failed",
        "cut: cannot read its metrics.json",
        "edited: cannot read its config.yaml",
        "bm25/eval/dl19: an evaluation, not a validation: use --test dl19",
    ]:
        assert f"Left out {line}" in warnings


@pytest.mark.parametrize(
    ("name", "twin"), [("dl19", "dl19-shuffled"), ("dl19-first4", "dl19-shuffled-first4")]
)
def test_test_evaluations_on_request(run, evaluation, compare, name, twin):
    for seed in (1, 2):
        run(f"s{seed}", keys={"seed": seed})
        evaluation(f"s{seed}/eval/{name}", HIGH, checkpoint=f"s{seed}/model", order="original")
        evaluation(f"s{seed}/eval/{twin}", LOW, checkpoint=f"s{seed}/model", order="shuffled")
    run("untested")
    evaluation("untested/eval/scifact", LOW)
    evaluation(f"untrained/eval/{name}", LOW, checkpoint=None, order="original")
    (trained, untrained), warnings = compare(".", "--test", name)
    columns = "runs", "original", "shuffled", "training_seconds"
    assert [trained[column] for column in columns] == ["2", "0.75", "0.25", "75.0"]
    assert untrained["eval.folder"] == f"untrained/eval/{name}"
    assert untrained["original_losses"] == "4"
    assert warnings == f"Left out untested: it has no evaluation named {name}, only scifact.\n"
    assert compare(f"s1/eval/{name}", f"s2/eval/{name}")[0][0]["runs"] == "2"


@pytest.mark.parametrize(
    ("other", "reason"),
    [({"depth": 5}, "differs from dl19 in depth"), ({"qids": "wxyz"}, "queries")],
)
def test_a_shuffled_evaluation_of_something_else_is_not_joined(evaluation, compare, other, reason):
    evaluation("dl19", HIGH)
    evaluation("dl19-shuffled", LOW, **other)
    (row,), warnings = compare(".")
    assert row["shuffled"] == ""
    assert warnings.startswith("Left out dl19-shuffled")
    assert reason in warnings


def test_plain_evaluations_are_never_averaged_and_pair_by_their_qrels(evaluation, compare):
    evaluation("a", LOW, None, qrels="qrels.txt")
    evaluation("b", HIGH, None, qrels="qrels.txt")
    evaluation("c", HIGH, HIGH, qrels=str(Path("qrels.txt").absolute()))
    evaluation("d", HIGH, None, qrels="other.txt")
    rows, _ = compare(".")
    wins = {row["folder"]: row["original_wins"] for row in rows}
    assert wins == {"a": "", "b": "4", "c": "4", "d": ""}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "missing: no such folder"),
        (["empty"], "found no results to compare in empty"),
        (["a", "--measure", "AP"], "a: it has no AP, only nDCG@10"),
        (["a", "-o", "table.xlsx"], "must end in one of .md"),
        (["a", "-o", "a/config.yaml/table.md"], "--output a/config.yaml/table.md"),
    ],
)
def test_bad_arguments_are_named(run, compare, arguments, message):
    run("a")
    Path("empty").mkdir()
    with pytest.raises(InputError, match=message):
        compare(*arguments)


@pytest.mark.parametrize(("other", "is_joined"), [("/in/full/a", True), ("exports/b", False)])
def test_the_shuffled_score_of_a_neighbouring_model_is_not_joined(
    evaluation, compare, other, is_joined
):
    evaluation("eval/dl19", [0.5] * 4, checkpoint="exports/a")
    evaluation("eval/dl19-shuffled", [0.25] * 4, checkpoint=other)
    (row,), warnings = compare("eval")
    assert row["shuffled"] == "0.25" * is_joined
    assert ("differs from dl19 in checkpoint" in warnings) != is_joined


def test_an_evaluations_caveats_follow_its_figures_into_the_table(command, compare, capsys):
    candidates = [{"docid": n, "text": "t", "label": n, "score": 0} for n in range(2)]
    Path("lists").write_text(json.dumps({"qid": "q", "query": "q", "candidates": candidates}))
    Path("run").write_text("q Q0 1 1 2 x\nq Q0 0 2 1 x\n")
    for name in "ab":
        scoring = "metrics=[nDCG@10,RR]", "relevant_from=2", "report=false"
        command("evaluate", "run=run", "data.test=lists", *scoring, f"output_dir={name}")
    (_, row), warnings = compare(".")
    assert warnings.startswith("Every row: † first stage: all the scores are equal")
    assert "RR" not in warnings
    assert row["original_ties"] == "1"
    (_, row), _ = compare(".", "--measure", "RR(rel=2)")
    assert "† RR(rel=2): no label reaches 2" in row["notes"]
    assert row["original_ties"] == ""
    main([".", "-o", "table.tex", "-o", "plot.svg"])
    assert re.findall(r"[\d.]+†", capsys.readouterr().out) == ["0.6309†"] * 2
    assert r"0.6309\dag{} & 1.0000 " in Path("table.tex").read_text()
    assert "all the scores are equal" in Path("plot.svg").read_text()
