"""Significance, several test sets and rival methods, through the command."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lightning_rerank.cli.compare import main as compare
from lightning_rerank.data.trec import write_run
from lightning_rerank.evaluation.files import read_per_query
from tests import tiny
from tests.runs import metrics


@pytest.fixture
def own_run(trained, tmp_path):
    """A training run whose default folders a test may fill."""
    return shutil.copytree(trained, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))


@pytest.fixture
def browsing(tmp_path):
    """Ten relevant documents a query. The new run finds more in its top 5, and fewer in its 50."""

    def save(name, shallow, deep):
        run = {}
        for qid, found in enumerate(deep):
            ranks = [*range(shallow), *range(5, 5 + found - shallow)]
            docids = [f"r{ranks.index(n)}" if n in ranks else f"x{n}" for n in range(50)]
            run[str(qid)] = {docid: -rank for rank, docid in enumerate(docids)}
        write_run(tmp_path / name, run)
        return tmp_path / name

    lines = (f"{qid} 0 r{n} 1\n" for qid in range(20) for n in range(10))
    (tmp_path / "qrels").write_text("".join(lines))
    old, new = save("old", 2, [4] * 20), save("new", 3, [4, 4, 4, 4, 3] * 4)
    return [f"run={new}", f"baseline={old}", f"data.qrels={tmp_path / 'qrels'}"]


def test_a_gain_in_ndcg_that_weighted_recall_lacks_is_called_by_its_p_value(evaluate, browsing):
    folder = evaluate(
        *browsing, "metrics=[nDCG@5]", "weighted_recall={depths:[5,50],shares:[.2,.8]}"
    )
    result = metrics(folder)
    assert result["baseline"]["WeightedRecall"] == pytest.approx(0.360)
    assert result["reranked"]["WeightedRecall"] == pytest.approx(0.364)
    test = result["significance"]["baseline"]["WeightedRecall"]
    assert (test["wins"], test["ties"], test["losses"]) == (16, 0, 4)
    assert test["difference"]["low"] < 0 < test["difference"]["high"]
    assert "nDCG rises, but weighted recall does not: +0.0040" in result["verdict"]
    assert result["verdict"] in (folder / "report.html").read_text().replace("&lt;", "<")
    assert result["judged"] == pytest.approx({"baseline": 0.4, "reranked": 0.38})


def test_an_existing_run_is_scored_and_reported_without_torch(browsing, tmp_path):
    script = Path(__file__).parents[2] / "evaluate.py"
    line = [sys.executable, "-X", "importtime", script, *browsing, "output_dir=out"]
    imports = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert (tmp_path / "out" / "report.html").exists()
    assert " ir_measures\n" in imports
    assert not any(f" {name}\n" in imports for name in ("torch", "transformers", "matplotlib"))


def test_segments_a_threshold_and_a_missing_query(evaluate, tmp_path):
    candidates = [{"docid": docid, "text": "t", "label": n} for n, docid in enumerate("abc")]
    rows = [
        {"qid": qid, "query": "q", "segment": segment, "candidates": candidates}
        for qid, segment in (("1", "news"), ("2", "news"), ("3", "code"))
    ]
    (tmp_path / "lists.jsonl").write_text("\n".join(map(json.dumps, rows)))
    write_run(tmp_path / "run", {"1": {"c": 2, "b": 1}, "2": {"b": 2, "c": 1}})
    files = [f"run={tmp_path / 'run'}", f"data.test={tmp_path / 'lists.jsonl'}"]
    folder = evaluate(*files, "metrics=[RR]", "relevant_from=2")
    result = metrics(folder)
    assert read_per_query(folder)["reranked"] == {"RR(rel=2)": {"1": 1, "2": 0.5, "3": 0}}
    assert result["missing"] == {"reranked": ["3"]}
    assert result["segments"]["news"]["means"]["reranked"] == {"RR(rel=2)": 0.75}
    assert result["segments"]["code"]["significance"]["losses"] == 1
    # The mean is higher than the first stage's 1/3, which three queries cannot confirm.
    assert result["verdict"].startswith("No clear difference from the first stage: RR(rel=2) +0.16")


def test_several_test_sets_with_one_name_score_as_they_do_alone(
    command, evaluate, own_run, tmp_path
):
    files, model = [], f"checkpoint={own_run / 'model'}"
    for seed, name in enumerate(("a", "b")):
        (tmp_path / name).mkdir()
        files.append(tiny.write_gold_lists(tmp_path / name / "test.jsonl", 8 + seed, seed=seed))
    command("evaluate", model, f"data.test=[{files[0]},{files[1]}]")
    with (own_run / "eval" / "a-test+b-test" / "tests.csv").open() as file:
        rows = {row["test set"]: row for row in csv.DictReader(file)}
    for name, file in zip(("a-test", "b-test"), files, strict=True):
        alone, together = evaluate(model, f"data.test={file}", name=name), own_run / "eval" / name
        assert (together / "run.trec").read_text() == (alone / "run.trec").read_text()
        assert metrics(together)["settings"] == metrics(alone)["settings"]
        assert float(rows[name]["reranked"]) == metrics(alone)["reranked"]["nDCG@10"]
    assert "on 2 test sets" in (own_run / "eval" / "a-test+b-test" / "report.html").read_text()


def test_each_test_set_has_its_own_qrels(evaluate, tmp_path):
    write_run(tmp_path / "run", {"q0": {"d0": 2, "d1": 1}})
    for name, docid in (("a", "d0"), ("b", "d1")):
        tiny.write_gold_lists(tmp_path / f"{name}.jsonl", 1)
        (tmp_path / f"{name}.qrels").write_text(f"q0 0 {docid} 1\n")
    lists = [
        f"data.{key}=[{tmp_path}/a.{end},{tmp_path}/b.{end}]"
        for key, end in (("test", "jsonl"), ("qrels", "qrels"))
    ]
    folder = evaluate(f"run={tmp_path / 'run'}", *lists, "metrics=[RR]")
    assert [metrics(folder / name)["reranked"]["RR"] for name in "ab"] == [1, 0.5]


def test_rival_methods_score_and_cost_as_they_do_alone(evaluate, trained, gold, train, tmp_path):
    other = train(tmp_path / "set", "scorer=set", "loss=listnet", "trainer.max_steps=1") / "model"
    test, model = f"data.test={gold / 'uneven.jsonl'}", f"checkpoint={trained / 'model'}"
    shared = [test, "data.limit=8", "order=reversed", "report=false"]
    rivals = f"methods=[pairwise,{{checkpoint:{other}}},{{shuffles:4}}]"
    folder = evaluate(model, *shared, rivals)
    methods = metrics(folder)["methods"]

    def alone(name, *overrides):
        return metrics(evaluate(*shared, *overrides, name=name))["methods"]["reranked"]

    for label, own in (
        ("pairwise", alone("pairwise", model, "schedule=pairwise")),
        (f"checkpoint={other}", alone("other", f"checkpoint={other}")),
    ):
        assert methods[label]["means"] == own["means"]
        assert methods[label]["cost"] | {"seconds": 0} == own["cost"] | {"seconds": 0}
    assert methods[f"checkpoint={other}"]["cost"]["prompts"] == 8
    assert methods["pairwise"]["cost"]["tokens"] > methods["reranked"]["cost"]["tokens"] > 0
    curve = methods["shuffles=4"]["curve"]
    assert curve["kemeny"][3] == methods["shuffles=4"]["means"]["nDCG@10"]
    fewer = alone("fewer", model, "schedule.shuffles=2", "schedule.aggregate=mean")
    assert curve["mean"][1] == pytest.approx(fewer["means"]["nDCG@10"])

    assert len(list(folder.glob("method-*.trec"))) == 3
    assert (folder / "method-3-shuffles-4.trec").exists()
    assert not list(evaluate(model, *shared, "overwrite=true").glob("method-*.trec"))


def test_methods_get_their_own_default_folders_and_compare_joins_the_shuffled(
    command, own_run, gold, capsys
):
    shared = [f"checkpoint={own_run / 'model'}", f"data.test={gold / 'val.jsonl'}", "report=false"]
    for overrides in (
        "depth=100",  # As in training, so it is no other method.
        "order=shuffled audit=true",
        "audit=true",
        "audit=true audit_budget=30 overwrite=true",
        "schedule=tournament schedule.group=2",
        "schedule=tournament schedule.group=2 order=shuffled",
        "data.max_passage_tokens=1",
    ):
        command("evaluate", *shared, *overrides.split())
    assert sorted(folder.name for folder in (own_run / "eval").iterdir()) == [
        *("val", "val-audit", "val-max_passage_tokens1", "val-shuffled"),
        *("val-tournament-group2", "val-tournament-group2-shuffled"),
    ]
    assert "audit" not in metrics(own_run / "eval" / "val")
    cut = metrics(own_run / "eval" / "val-max_passage_tokens1")
    assert cut["settings"]["max_passage_tokens"] == 1
    for name in ("val", "val-tournament-group2"):
        capsys.readouterr()
        compare([str(own_run), "--test", name, "--format=csv"])
        printed = capsys.readouterr()
        shuffled = metrics(own_run / "eval" / f"{name}-shuffled")["reranked"]["nDCG@10"]
        assert not printed.err
        assert "shuffled" in printed.out
        assert str(shuffled) in printed.out


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("methods=[tournement]", "methods: tournement: schedule.name"),
        ("methods=[{shufles:2}]", "unknown field `shufles`"),
        ("methods=[single,single]", "listed twice"),
        ("data.test=[a,a]", "would have the same name"),
        ("data.test=[a,b] data.qrels=[x,y,z]", "as long as that of data.test"),
        ("data.test=a tests=[b]", "not both"),
        ("run=a audit=true", "need a model"),
        ("weighted_recall.depths=[5]", "one share for each depth"),
        ("baseline=nowhere.trec", "nowhere.trec"),
    ],
)
def test_mistakes_are_named_before_a_model_is_looked_for(evaluate, overrides, message):
    with pytest.raises(SystemExit, match=message):
        evaluate("model.name=/no/such/model", *overrides.split())


def test_a_rivals_run_is_never_deleted_silently(evaluate, trained, tmp_path):
    (tmp_path / "out").mkdir()
    write_run(rival := tmp_path / "out" / "method-1-pairwise.trec", {"q0": {"d0": 1}})
    test = f"data.test={tiny.write_gold_lists(tmp_path / 'test.jsonl', 1)}"
    with pytest.raises(SystemExit, match=r"method-1-pairwise.trec was not written by"):
        evaluate(f"checkpoint={trained / 'model'}", test, "methods=[pairwise]")
    evaluate(f"run={rival}", test)
    evaluate(f"run={rival}", test, "overwrite=true")
    assert rival.exists()


def test_without_labels_another_method_still_gets_its_own_folder(command, own_run, tmp_path):
    (test := tmp_path / "bare.jsonl").write_text('{"query": "q", "candidates": [{"text": "a"}]}')
    for extra in ([], ["schedule=pairwise"]):
        command("evaluate", f"checkpoint={own_run / 'model'}", f"data.test={test}", *extra)
    assert {file.parent.name for file in own_run.glob("eval/*/run.trec")} == {
        "bare",
        "bare-pairwise",
    }


def test_judged_queries_without_a_list_are_reported(evaluate, tmp_path, capsys):
    write_run(tmp_path / "run", {"q0": {"d0": 1}, "q1": {"d0": 1}})
    (tmp_path / "qrels").write_text("".join(f"q{n} 0 d0 1\n" for n in range(5)))
    files = [f"run={tmp_path / 'run'}", f"data.qrels={tmp_path / 'qrels'}"]
    files.append(f"data.test={tiny.write_gold_lists(tmp_path / 'test.jsonl', 2)}")
    folder = evaluate(*files)
    assert (metrics(folder)["queries"], metrics(folder)["unlisted"]) == (2, 3)
    for text in (capsys.readouterr().err, (folder / "report.html").read_text()):
        assert "The qrels judge 3 more queries" in text
    assert "unlisted" not in metrics(evaluate(*files, "data.limit=1", name="limited"))


def test_a_model_that_writes_no_order_is_not_just_called_unbiased(evaluate, base, gold):
    test = [f"data.test={gold / 'val.jsonl'}", "data.limit=2", "audit=true", "methods=[pairwise]"]
    folder = evaluate(f"model.name={base}", "scorer=generate", *test)
    assert metrics(folder)["audit"]["cost"]["repairs"] > 0
    page = (folder / "report.html").read_text()
    assert '<p class="warning">reranked: 2 of 2 replies needed repair.' in page
    assert '<p class="warning">pairwise: ' in page


def test_the_joint_verdict_names_its_correction_and_heeds_weighted_recall(
    evaluate, browsing, tmp_path, capsys
):
    rows = (
        {"qid": n, "query": "q", "candidates": [{"docid": "r0", "text": "t"}]} for n in range(20)
    )
    text = "\n".join(map(json.dumps, rows))
    for name in "ab":
        (tmp_path / f"{name}.jsonl").write_text(text)
    tests = f"data.test=[{tmp_path}/a.jsonl,{tmp_path}/b.jsonl]"
    evaluate(*browsing, tests, "metrics=[nDCG@5]", "weighted_recall={depths:[5,50],shares:[.2,.8]}")
    printed = capsys.readouterr().out
    assert "a, tested alone: Significantly better" in printed
    assert "After Holm's correction, nDCG@5 is significantly better on 2 of 2" in printed
    assert "On 2, nDCG rises but weighted recall does not." in printed


def test_a_qid_sends_no_control_code_to_the_terminal(evaluate, tmp_path, capsys):
    write_run(tmp_path / "run", {"q": {"d": 1}})
    (tmp_path / "qrels").write_text("q 0 d 1\n\x1b[2J 0 d 1\n")
    evaluate(f"run={tmp_path / 'run'}", f"data.qrels={tmp_path / 'qrels'}")
    assert r"count as zero: \x1b[2J" in capsys.readouterr().err
