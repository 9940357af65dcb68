"""A finished job, a saved evaluation and a resume are reused only if nothing has changed."""

import csv
import io
import os
import shutil
import sys
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from tests.runs import logged, metrics

OWN_LOSS = """
import os, signal
from my_scale import SCALE

def loss(scores, targets):
    if os.environ.pop("STOP", None):
        os.kill(os.getpid(), signal.SIGTERM)
    return (SCALE * scores - targets.labels)[targets.mask].square().mean()

def other(scores, targets):
    return 2 * loss(scores, targets)
"""


@pytest.fixture
def job(train, base, gold, tmp_path, monkeypatch):
    """A sweep of one job, whose model, data and loss are all local files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    shutil.copytree(base, "base")
    for name in ("val.jsonl", "test.jsonl"):
        shutil.copy(gold / "val.jsonl", name)
    Path("my_loss.py").write_text(OWN_LOSS)
    Path("my_scale.py").write_text("SCALE = 1\n")
    local = [
        "model.name=base",
        "data.val=val.jsonl",
        "data.limit=8",
        "trainer.max_steps=2",
        "seed=range(1,2)",
    ]
    local += ["loss=listnet", "~loss.temperature", "~loss.top_k", "loss._target_=my_loss.loss"]
    yield lambda *overrides: train(Path("sweep"), "-m", *local, *overrides) / "seed-1"
    for name in ("my_loss", "my_scale"):
        sys.modules.pop(name, None)


def edit(file, old, new):
    """The size and the time of change stay, as after `cp -p`."""
    status, text = Path(file).stat(), Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new, 1))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def change_base():
    file = "base/model.safetensors"
    save_file({name: -weight for name, weight in load_file(file).items()}, file, {"format": "pt"})


CHANGES = {
    "base": (change_base, "the base model's files have changed"),
    "loss": (lambda: edit("my_loss.py", "scores - t", "scores + t"), "source files have changed"),
    "import": (lambda: edit("my_scale.py", "1", "2"), "source files have changed"),
    "lists": (lambda: edit("val.jsonl", "gold", "lead"), "lists have changed"),
}


def assert_refused(capsys, reason, work, *arguments):
    capsys.readouterr()
    with pytest.raises(SystemExit, match=r"^1$"):
        work(*arguments)
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("is_finished", [True, False], ids=["finished", "interrupted"])
def test_a_job_is_not_reused_after_a_change(job, monkeypatch, capsys, change, is_finished):
    if is_finished:
        job()
    else:
        monkeypatch.setenv("STOP", "yes")
        with pytest.raises(SystemExit, match="143"):
            job()
    make_change, reason = CHANGES[change]
    make_change()
    assert_refused(capsys, reason, job)


def test_another_target_is_another_job(job, capsys):
    job()
    assert_refused(capsys, "my_loss.loss, not my_loss.other", job, "loss._target_=my_loss.other")


def test_what_determines_nothing_is_no_change(job, capsys):
    first = metrics(job())
    Path("my_loss.py").write_text(f"# A remark.\n{OWN_LOSS}")
    Path("base/notes.txt").write_text("mine")
    for file in ("base/model.safetensors", "val.jsonl"):
        Path(file).touch()
    assert metrics(job()) == first
    assert "Skipping" in capsys.readouterr().err


def test_a_loss_that_is_edited_between_jobs_runs_as_edited_and_is_another_row(job, command, capsys):
    before = logged(job(), "train/loss")
    edit("my_scale.py", "1", "2")
    job("output_dir=later")
    assert logged(Path("later/seed-1"), "train/loss") != before
    capsys.readouterr()
    command("compare", "sweep", "later", "--format", "csv")
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert len({row["loss.source"] for row in rows}) == 2


def test_a_finished_job_does_not_pass_off_the_scores_of_other_test_lists(job, capsys):
    job("data.test=test.jsonl")
    edit("test.jsonl", "gold", "lead")
    assert_refused(capsys, "the test lists have changed", job, "data.test=test.jsonl")


def retrain(job):
    shutil.move("sweep/seed-1/eval", "kept")
    job("overwrite=true", "optim.lr=0.1")
    shutil.move("kept", "sweep/seed-1/eval")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda _: change_base(), "the base model's files have changed"),
        (lambda _: edit("test.jsonl", "gold", "lead"), "the test lists have changed"),
        (retrain, "the checkpoint's files have changed"),
    ],
    ids=["base", "lists", "model"],
)
def test_an_evaluation_is_not_reused_after_a_change(job, command, capsys, change, reason):
    job()
    sweep = "evaluate", "checkpoint=sweep/*/model", "data.test=test.jsonl", "report=false"
    command(*sweep)
    command(*sweep)
    assert "Skipping" in capsys.readouterr().err
    change(job)
    assert_refused(capsys, reason, command, *sweep)


def test_the_scores_of_an_earlier_model_are_not_the_runs(job, command):
    run = job("data.test=test.jsonl")
    retrain(job)
    with pytest.raises(SystemExit, match="training has replaced the model that was evaluated"):
        command("compare", "sweep", "--test", "test-first8")
    command("export", run / "model", "export")
    assert "test-first8" not in Path("export/README.md").read_text()


def test_a_requeued_job_goes_on_in_spite_of_overwrite(job, monkeypatch, capsys):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("STOP", "yes")
    with pytest.raises(SystemExit, match="143"):
        job("overwrite=true")
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    for words in ("Resuming after step 1", "Skipping"):
        job("overwrite=true")
        assert words in capsys.readouterr().err

    monkeypatch.setenv("SLURM_JOB_ID", "8")  # Requeued before it got to this folder.
    job("overwrite=true")
    assert "for 2 steps" in capsys.readouterr().err
