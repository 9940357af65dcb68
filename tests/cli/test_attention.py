"""Tuning the attention scorer with `train`, and evaluating it."""

import json
import re
from html import unescape

import msgspec
import pytest

from lightning_rerank import Reranker
from lightning_rerank.cli.main import run
from lightning_rerank.errors import InputError
from lightning_rerank.model.backbone import Backbone
from lightning_rerank.training.validation import Validation
from tests import runs, tiny
from tests.runs import metrics

MEASURE = "nDCG@10"
MARKUP = "<script>alert(1)</script>"


def write(path, lists):
    path.write_bytes(msgspec.json.Encoder().encode_lines(lists))
    return path


@pytest.fixture(scope="module")
def val(gold):
    return gold / "uneven.jsonl"


@pytest.fixture(scope="module")
def held_out(tmp_path_factory):
    lists = [
        tiny.ranking(
            [f"{c.text} {MARKUP}" for c in each.candidates], each.labels, f"gold {n}", f"t{n}"
        )
        for n, each in enumerate(tiny.random_lists([6] * 9, seed=5, words=(1, 9)))
    ]
    return write(tmp_path_factory.mktemp("data") / "test.jsonl", lists)


@pytest.fixture(scope="module")
def untuned(base):
    return ["scorer=attention", f"model.name={base}", "trainer.precision=32-true"]


@pytest.fixture(scope="module")
def tune(command, untuned, val):
    def run_tuning(folder, *overrides):
        defaults = ["scorer.keep=3", "trainer.accelerator=cpu", f"data.val={val}"]
        command("train", *untuned, *defaults, f"output_dir={folder}", *overrides)
        return folder

    return run_tuning


@pytest.fixture(scope="module")
def tuned(tune, tmp_path_factory):
    return tune(tmp_path_factory.mktemp("tuned"))


@pytest.fixture
def prompts_run(monkeypatch):
    prompts, forward = [], Backbone.forward

    def counted(self, batch, *args, **kwargs):
        prompts.extend(batch)
        return forward(self, batch, *args, **kwargs)

    monkeypatch.setattr(Backbone, "forward", counted)
    return prompts


def test_tuning_scores_its_choice_as_a_real_ranking_of_shuffled_lists_does(tuned):
    found = metrics(tuned)
    chosen, by_lambda = found["tuning"]["lambda"], found["tuning"]["by_lambda"]
    assert len(by_lambda) == 11
    assert len(set(by_lambda.values())) > 1
    assert by_lambda[str(chosen)] == max(by_lambda.values())
    # Lists with no relevant passage score zero, whatever the settings, and are not read.
    values = json.loads((tuned / "per_query.json").read_text())["reranked_shuffled"][MEASURE]
    rankable = [value for value in values.values() if value]
    assert by_lambda[str(chosen)] == pytest.approx(sum(rankable) / len(rankable))


def test_the_kept_heads_are_those_that_rank_best_alone(tuned, evaluate, untuned, val):
    chosen = metrics(tuned)["tuning"]
    common = [*untuned, f"data.test={val}", "order=shuffled", f"scorer.lambda={chosen['lambda']}"]

    def alone(head):
        override = f"scorer.heads=[[{head[0]},{head[1]}]]"
        folder = evaluate(*common, "report=false", override, name=f"{head[0]}-{head[1]}")
        return metrics(folder)["reranked"][MEASURE]

    best = sorted(([layer, head] for layer in range(2) for head in range(4)), key=alone)[-3:]
    assert chosen["heads"] == sorted(best)


def test_the_choice_takes_one_pass_over_each_list(tune, tmp_path, monkeypatch, prompts_run):
    validate = Validation.add

    def after_choosing(*args):
        assert 25 < len(prompts_run) == len({prompt.tokens for prompt in prompts_run}) <= 31
        return validate(*args)

    monkeypatch.setattr(Validation, "add", after_choosing)
    assert metrics(tune(tmp_path))["tuning"]["heads"]


def test_the_folder_has_no_weights_and_loads_as_what_was_chosen(tuned, evaluate, val, base):
    assert not [*tuned.glob("model/*.safetensors"), *tuned.glob(".*-scratch-*")]
    chosen = metrics(tuned)["tuning"]
    scorer = {"lambda": chosen["lambda"], "heads": chosen["heads"]}
    saved = Reranker.from_pretrained(tuned / "model")
    given = Reranker.from_pretrained(base, scorer=scorer, precision="32-true")
    assert saved.rank("gold", tiny.WORDS) == given.rank("gold", tiny.WORDS)

    again = [f"checkpoint={tuned / 'model'}", "scorer=attention", f"data.test={val}"]
    folder = evaluate(*again, "data.overlap=allow")
    assert metrics(folder)["reranked"] == pytest.approx(metrics(tuned)["reranked"])


@pytest.mark.parametrize(
    ("overrides", "kept"),
    [
        (["scorer.lambda=0.25"], {"lambda": 0.25}),
        (["scorer.heads=all"], {"heads": "all"}),
        (["scorer.heads=[[1,2],[0,0]]"], {"heads": [[1, 2], [0, 0]]}),
        (["scorer.calibrate=false"], {"calibrate": False}),
    ],
)
def test_tuning_leaves_what_was_set(tune, tmp_path, overrides, kept):
    spec = json.loads((tune(tmp_path, *overrides) / "model" / "reranker.json").read_text())
    assert kept.items() <= spec["scorer"].items()


def test_lists_longer_than_the_window_are_tuned_on_in_parts(tune, tmp_path, capsys):
    tune(tmp_path, "schedule.window=3")
    printed = "".join(capsys.readouterr())
    assert int(re.search(r"Running .* on (\d+) prompts", printed)[1]) > 45


@pytest.mark.slow
def test_two_ranks_choose_what_one_does(tuned, untuned, val, tmp_path):
    ranks = ["trainer=ddp", "trainer.devices=2", "trainer.accelerator=cpu", "scorer.keep=3"]
    runs.finish(runs.start(*untuned, *ranks, f"data.val={val}", f"output_dir={tmp_path}"))
    ours, theirs = metrics(tmp_path)["tuning"], metrics(tuned)["tuning"]
    assert ours.pop("by_lambda") == pytest.approx(theirs.pop("by_lambda"))
    assert ours == theirs


@pytest.mark.parametrize("policy", ["drop", "refuse", "allow"])
def test_tuning_on_the_test_file_is_refused(tune, val, tmp_path, policy):
    copy = tmp_path / "renamed.jsonl"
    copy.write_bytes(val.read_bytes())
    with pytest.raises(SystemExit, match="Tuning on the test set is refused"):
        tune(tmp_path / "run", f"data.test={copy}", f"data.overlap={policy}")
    assert not (tmp_path / "run").exists()


def test_testing_on_the_tuning_file_is_refused_later_too(tuned, evaluate, val):
    with pytest.raises(SystemExit, match=r"tuned on \d+ of the 31 queries"):
        evaluate(f"checkpoint={tuned / 'model'}", f"data.test={val}")


def test_shared_queries_are_left_out_of_tuning(tune, val, tmp_path):
    few = tmp_path / "few.jsonl"
    few.write_text("\n".join(val.read_text().splitlines()[:5]))
    tune(tmp_path / "run", f"data.test={few}")
    per_query = json.loads((tmp_path / "run" / "per_query.json").read_text())
    assert len(per_query["reranked"][MEASURE]) == 26
    assert metrics(tmp_path / "run" / "eval" / "few")["queries"] == 5


def test_wandb_gets_the_choice_and_a_killed_runs_evidence_is_removed(tune, tmp_path):
    (tmp_path / ".lightning-rerank-scratch-killed").mkdir()
    tune(tmp_path, "logger=wandb", "logger.options.mode=offline")
    updates = (each for record in runs.wandb_records(tmp_path)["summary"] for each in record.update)
    assert any("tuning" in (each.key, *each.nested_key) for each in updates)
    assert not list(tmp_path.glob(".*-scratch-*"))


def test_a_tuned_folder_is_not_tuned_again(tuned, command, val, tmp_path):
    again = [f"checkpoint={tuned / 'model'}", f"data.val={val}", f"output_dir={tmp_path}"]
    with pytest.raises(SystemExit, match="is tuned already"):
        command("train", *again)
    with pytest.raises(InputError, match="has its own scorer"):
        Reranker.from_pretrained(tuned / "model", scorer="attention")


def test_an_empty_list_is_evaluated(evaluate, untuned, tmp_path):
    lists = [tiny.ranking([], qid="empty"), tiny.ranking(["gold", "stone"], [1, 0])]
    folder = evaluate(*untuned, f"data.test={write(tmp_path / 'test.jsonl', lists)}")
    assert len(metrics(folder)["calibrations"]) == 13


def test_a_finished_tuning_is_not_overwritten_or_exported(tuned, tune, tmp_path):
    with pytest.raises(SystemExit, match="already holds a run"):
        tune(tuned)
    with pytest.raises(SystemExit, match="nothing to merge"):
        run("export", [str(tuned / "model"), str(tmp_path / "export")])


def test_the_curve_is_what_each_setting_scores_and_costs_no_prompt(
    evaluate, untuned, held_out, prompts_run, tmp_path
):
    common = [*untuned, f"data.test={held_out}"]
    found = metrics(evaluate(*common, "scorer.lambda=1"))
    page = (tmp_path / "out" / "report.html").read_text()
    assert len(prompts_run) == 9 + page.count("<summary><b>")  # The examples are ranked again.
    assert len(set(found["calibrations"].values())) > 3
    settings = {"λ = 0": "lambda=0", "λ = 0.3": "lambda=0.3", "no calibration": "calibrate=false"}
    for name, setting in settings.items():
        alone = metrics(evaluate(*common, f"scorer.{setting}", "report=false", name=setting))
        assert found["calibrations"][name] == pytest.approx(alone["reranked"][MEASURE])
    assert found["calibrations"]["λ = 1"] == pytest.approx(found["reranked"][MEASURE])


@pytest.mark.parametrize(
    "overrides",
    [
        ["audit=true", "methods=[tournament,pairwise,{shuffles:2}]"],
        ["schedule=window", "schedule.window=3", "order=shuffled"],
        ["schedule.shuffles=2", "schedule.max_passages=2", "data.max_passage_tokens=24"],
    ],
    ids=["audit", "window", "shuffles"],
)
def test_the_report_has_the_curve_and_highlighted_text(tuned, evaluate, held_out, overrides):
    folder = evaluate(f"checkpoint={tuned / 'model'}", f"data.test={held_out}", *overrides)
    page = (folder / "report.html").read_text()
    assert (folder / "plots" / "lambda.png").exists()
    assert (folder / "plots" / "embedding.png").exists() == ("audit=true" in overrides)
    assert "footprint alone" in page
    assert "<script" not in page
    marked = re.findall(r'<mark style="[^"]*/ ([\d.]+)\)">([^<]*)</mark>', page)
    assert "<script>" in unescape("".join(text for _, text in marked))
    assert max(float(strength) for strength, _ in marked) == 1
