import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from tests.runs import metrics

EVALUATE = Path(__file__).parents[2] / "evaluate.py"


def results(folder):
    """All but the seconds."""
    values = metrics(folder)
    for part in (*values["methods"].values(), values["audit"]):
        del part["cost"]["seconds"]
    return values, (folder / "run.trec").read_text()


@pytest.mark.slow
def test_an_audit_that_was_killed_goes_on_with_two_ranks(command, trained, gold, tmp_path, capfd):
    shared = [f"checkpoint={trained / 'model'}", f"data.test={gold / 'train.jsonl'}"]
    shared += ["data.limit=60", "audit=true", "model.tokens_per_pass=300", "report=false"]
    shared += ["trainer.accelerator=cpu"]
    folder = tmp_path / "killed"
    with subprocess.Popen([sys.executable, EVALUATE, *shared, f"output_dir={folder}"]) as process:
        # The reranking and the audit each save into a folder of their own.
        while len(list(folder.glob(".progress/*/1.msgpack"))) < 2:
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    assert not (folder / "metrics.json").exists()
    cut = next(folder.glob(".progress/*/1.msgpack"))
    cut.write_bytes(cut.read_bytes()[:-9])

    command("evaluate", *shared, f"output_dir={folder}", "trainer.devices=2")
    printed = capfd.readouterr().err
    assert "Reranking train: going on after" in printed
    assert "Auditing train: going on after" in printed
    command("evaluate", *shared, f"output_dir={tmp_path / 'whole'}")
    assert results(folder) == results(tmp_path / "whole")
    assert not (folder / ".progress").exists()


def change_weights(folder):
    file = folder / "model" / "adapter_model.safetensors"
    save_file({name: 2 * weight for name, weight in load_file(file).items()}, file)


def fail_to_save(command, overrides):
    """The ranking is done, and then its results cannot be written."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lightning_rerank.evaluation.folder.METRICS_FILE", "nowhere/metrics.json")
        with pytest.raises(SystemExit, match="No such file"):
            command("evaluate", *overrides)


def change_data(folder):
    file = folder / "test.jsonl"
    file.write_text(file.read_text().replace("gold", "lead", 1))


@pytest.mark.parametrize(
    ("change", "is_reused"),
    [
        ("metrics=[RR]", True),
        ("order=reversed", False),
        ("depth=3", False),
        ("schedule=pairwise", False),
        ("data.max_passage_tokens=50", False),
        ("trainer.precision=bf16-mixed", False),
        (change_weights, False),
        (change_data, False),
    ],
)
def test_saved_work_serves_only_the_same_ranking(
    command, trained, gold, tmp_path, capsys, change, is_reused
):
    model = shutil.copytree(trained / "model", tmp_path / "model")
    test = shutil.copy(gold / "val.jsonl", tmp_path / "test.jsonl")
    shared = [f"checkpoint={model}", f"data.test={test}", f"output_dir={tmp_path / 'out'}"]
    fail_to_save(command, shared)

    if callable(change):
        change(tmp_path)
    command("evaluate", *shared, *([] if callable(change) else [change]))
    assert ("going on after 24 of 24" in capsys.readouterr().err) == is_reused


@pytest.mark.parametrize("is_new", [False, True])
def test_saved_work_does_not_outlive_an_adapters_commit_on_the_hub(
    command, trained, gold, tmp_path, monkeypatch, capsys, is_new
):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    repository = tmp_path / "models--someone--ranker"
    (repository / "refs").mkdir(parents=True)
    model = shutil.copytree(trained / "model", tmp_path / "model")

    def publish(commit):
        shutil.copytree(model, repository / "snapshots" / commit)
        (repository / "refs" / "main").write_text(commit)

    publish("a" * 40)
    shared = ["checkpoint=someone/ranker", f"data.test={gold / 'val.jsonl'}"]
    shared.append(f"output_dir={tmp_path / 'out'}")
    fail_to_save(command, shared)
    if is_new:
        change_weights(tmp_path)
        publish("b" * 40)
    command("evaluate", *shared)
    assert ("going on after 24 of 24" in capsys.readouterr().err) != is_new
