"""An interrupted run, run again, ends as if nothing had happened."""

import os
import random
import shutil
import signal
import time
from functools import partial
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pytest
import torch
from filelock import FileLock

from lightning_rerank import Reranker
from lightning_rerank.cli.config_file import ConfigFile
from lightning_rerank.data.lists import former_query_key
from lightning_rerank.data.splits import read_training_splits
from tests.runs import adapter, checkpoint, finish, logged, metrics, start, wait_for

NOISY = ["model.lora.dropout=0.1", "model.neftune_alpha=5", "optim.lr=0.002"]
DDP = ["trainer=ddp", "trainer.devices=2"]
STOPS_ITSELF = """
import os, signal, torch
from lightning_rerank.losses import FirstLoss

class Stops(FirstLoss):
    calls = 0

    def pair_losses(self, scores, targets):
        self.calls += 1
        if os.environ.get("STOP_AT") == str(self.calls) and os.environ.get("LOCAL_RANK") != "0":
            os.kill(os.getpid(), signal.SIGTERM)
        if os.environ.get("FULL_AT") == str(self.calls):
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return super().pair_losses(scores, targets)
"""


@pytest.fixture
def stop_at(train, tmp_path, monkeypatch):
    """Trains six steps of one pass. The last rank gets SIGTERM during `step`, if that is set."""
    (tmp_path / "stops_itself.py").write_text(STOPS_ITSELF)
    monkeypatch.chdir(tmp_path)

    def run(step, folder, *overrides):
        six = ["loss._target_=stops_itself.Stops", "trainer.max_steps=6", "validate_every=2"]
        if step is None:
            monkeypatch.delenv("STOP_AT", raising=False)
            return train(folder, *six, *overrides)
        done = checkpoint(folder)["global_step"] if folder.exists() else 0
        monkeypatch.setenv("STOP_AT", str(step - done))
        with pytest.raises(SystemExit, match="143"):
            train(folder, *six, *overrides)
        assert checkpoint(folder)["global_step"] == step
        return folder

    return run


def assert_identical(folder, reference):
    for model in ("model", "checkpoints/last"):
        assert torch.equal(adapter(folder, model), adapter(reference, model))
    for column in ("train/loss", "train/lr", "val/nDCG@10_shuffled"):
        assert logged(folder, column) == logged(reference, column)
    assert metrics(folder) | {"seconds": 0} == metrics(reference) | {"seconds": 0}


@pytest.mark.parametrize("ranks", [[], DDP], ids=["alone", "ddp"])
@pytest.mark.slow
def test_five_kills_at_random_moments_change_nothing(train, arguments, gold, tmp_path, ranks):
    overrides = [*NOISY, *ranks, f"data.train={gold / 'uneven.jsonl'}", "trainer.max_steps=100"]
    overrides += ["checkpoint_every=3", "validate_every=10", "data.val_limit=8"]
    folder, rng = tmp_path / "killed", random.Random(0)
    validated = "validation nDCG@10"
    for after in ("steps of 4", "Step 10: v", validated, "steps of 4", validated):
        process = start(*arguments(folder, *overrides), start_new_session=True)
        wait_for(process, after)
        time.sleep(rng.uniform(0, 0.2))
        os.killpg(process.pid, signal.SIGKILL)
        finish(process, -signal.SIGKILL)
    assert 10 <= checkpoint(folder)["global_step"] < 100
    assert_identical(train(folder, *overrides), train(tmp_path / "whole", *overrides))


@pytest.mark.parametrize(
    ("step", "optimiser"), [(1, "adamw"), (2, "adamw"), (5, "adamw_8bit"), (6, "adamw")]
)
def test_sigterm_saves_the_step_it_came_in(stop_at, tmp_path, step, optimiser):
    overrides = [*NOISY, f"optim.name={optimiser}"]
    stop_at(step, tmp_path / "run", *overrides)
    resumed = stop_at(None, tmp_path / "run", *overrides)
    assert_identical(resumed, stop_at(None, tmp_path / "whole", *overrides))


@pytest.mark.parametrize(
    ("length", "every"), [("trainer.max_steps=6", 3), ("trainer.max_steps=null", 2)]
)
def test_stops_at_the_ends_of_epochs_change_nothing(stop_at, tmp_path, length, every):
    overrides = [*NOISY, "data.limit=8", "trainer.max_epochs=3", length, f"validate_every={every}"]
    for step in (2, 3, 4):
        stop_at(step, tmp_path / "run", *overrides)
    resumed = stop_at(None, tmp_path / "run", *overrides)
    assert_identical(resumed, stop_at(None, tmp_path / "whole", *overrides))


@pytest.mark.slow
def test_a_run_goes_on_with_other_devices_and_another_logger(stop_at, tmp_path):
    folder, fsdp = tmp_path / "run", ["trainer=fsdp", "trainer.devices=2"]
    stop_at(1, folder)
    stop_at(3, folder, *fsdp)
    stop_at(None, folder, "logger=wandb", "logger.options.mode=offline")
    whole = stop_at(None, tmp_path / "whole")
    difference = adapter(folder, "checkpoints/last") - adapter(whole, "checkpoints/last")
    assert difference.norm() < 0.001 * adapter(whole, "checkpoints/last", "lora_B").norm()


def test_a_run_that_ran_out_of_memory_goes_on_with_less(stop_at, tmp_path, monkeypatch):
    monkeypatch.setenv("FULL_AT", "3")
    with pytest.raises(SystemExit, match=r"out of memory.\n.* model.tokens_per_pass=512 or"):
        stop_at(None, folder := tmp_path / "run")
    monkeypatch.delenv("FULL_AT")
    thrift = "model.tokens_per_pass=1", "model.activation_checkpointing=true", "checkpoint_every=1"
    resumed, whole = stop_at(None, folder, *thrift), stop_at(None, tmp_path / "whole")
    assert logged(resumed, "train/loss") == pytest.approx(logged(whole, "train/loss"), rel=1e-3)


@pytest.mark.slow
def test_sigterm_reaches_the_ranks_that_the_command_started(arguments, tmp_path):
    process = start(*arguments(tmp_path, *DDP, "trainer.max_steps=99999", "validate_every=20"))
    wait_for(process, "Step 20: validation")
    process.terminate()
    assert "run the command again." in finish(process, 143)
    assert checkpoint(tmp_path)["global_step"] >= 20


def test_it_says_what_the_same_command_would_not_resume(stop_at, tmp_path, capsys):
    stop_at(1, tmp_path / "outputs" / "run", "output_dir=null", "name=run", "overwrite=true")
    assert "with output_dir=outputs/run and without overwrite=true" in capsys.readouterr().err


def test_any_other_change_is_refused_with_the_keys_that_differ(stop_at, tmp_path):
    folder = stop_at(1, tmp_path / "run")
    changes = r"optim.lr was 0.01, not 0.5; seed was 0, not 7\. "
    with pytest.raises(SystemExit, match=changes):
        stop_at(None, folder, "optim.lr=0.5", "seed=7")
    assert checkpoint(folder)["global_step"] == 1


def test_changed_data_is_refused(stop_at, gold, tmp_path):
    data = Path(shutil.copy(gold / "train.jsonl", tmp_path))
    stop_at(1, tmp_path / "run", f"data.train={data}")
    data.write_text(data.read_text().replace("gold", "silver", 1))
    with pytest.raises(SystemExit, match="lists have changed"):
        stop_at(None, tmp_path / "run", f"data.train={data}")


def test_a_run_keeps_the_split_of_the_former_query_key(stop_at, gold, tmp_path, monkeypatch):
    data, lines = tmp_path / "train.jsonl", (gold / "val.jsonl").read_text()
    respelt = lines.replace('"qid": "', '"qid": "again-').replace('", "cand', '\\u3002", "cand')
    data.write_text(lines + respelt)
    held_out = f"data.train={data}", "data.val=null", "data.overlap=drop"
    with monkeypatch.context() as older:
        former = partial(read_training_splits, key=former_query_key)
        older.setattr("lightning_rerank.cli.train.read_training_splits", former)
        stop_at(1, tmp_path / "run", *held_out)
    assert len(logged(stop_at(None, tmp_path / "run", *held_out), "train/loss")) == 6


def test_a_run_that_is_still_going_is_not_resumed(stop_at, tmp_path):
    folder = stop_at(1, tmp_path / "run")
    with FileLock(folder / ".lock"), pytest.raises(SystemExit, match="Another process"):
        stop_at(None, folder)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_leaves_the_previous_checkpoint_whole(stop_at, tmp_path):
    folder = stop_at(1, tmp_path / "run")
    (folder / "checkpoints" / "..last.ckpt.new.partial").symlink_to("/dev/full")
    with pytest.raises(SystemExit, match=r"Cannot write .*last.ckpt.* .*No space left on device"):
        stop_at(None, folder)
    assert checkpoint(folder)["global_step"] == 1
    assert_identical(stop_at(None, folder), stop_at(None, tmp_path / "whole"))


def cut_short(data):
    return data[:1000]


def flip_a_weight(data):
    with ZipFile(BytesIO(data)) as archive:
        weight = archive.read(next(each for each in archive.namelist() if each.endswith("data/0")))
    return data.replace(weight, bytes(len(weight)), 1)


@pytest.mark.parametrize("damage", [cut_short, flip_a_weight])
def test_a_run_goes_on_from_the_checkpoint_before_a_damaged_one(stop_at, tmp_path, capsys, damage):
    file = stop_at(5, tmp_path / "run") / "checkpoints" / "last.ckpt"
    file.write_bytes(damage(file.read_bytes()))
    resumed = stop_at(None, tmp_path / "run")
    printed = capsys.readouterr().err
    assert f"{file} is damaged" in printed
    assert "Resuming after step 4" in printed
    assert_identical(resumed, stop_at(None, tmp_path / "whole"))


def test_a_damaged_checkpoint_is_named_and_kept(stop_at, tmp_path):
    file = stop_at(1, tmp_path / "run") / "checkpoints" / "last.ckpt"
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(SystemExit, match=r"Cannot resume from .*last.ckpt"):
        stop_at(None, tmp_path / "run")
    assert file.exists()


def test_an_interrupted_test_evaluation_is_all_that_runs_again(train, gold, tmp_path):
    test = f"data.test={gold / 'val.jsonl'}"
    trained_once = metrics(train(tmp_path, test))
    shutil.rmtree(tmp_path / "eval")
    assert metrics(train(tmp_path, test)) == trained_once
    assert metrics(tmp_path / "eval" / "val")["reranked"] == trained_once["reranked"]


def test_training_goes_on_from_a_saved_model(train, tmp_path):
    shape = ["scorer=set", "loss=listnet", "model.lora.r=4", "data.max_passage_tokens=9"]
    first = train(tmp_path / "first", *shape, "trainer.max_steps=20")
    start_from = f"checkpoint={first / 'model'}"
    second = train(tmp_path / "second", start_from, "loss=listnet", "optim.lr=1e-4")
    assert logged(second, "train/loss")[0] < logged(first, "train/loss")[0] / 2
    assert ConfigFile.read(second).choices["scorer"] == "set"
    assert 0 < (adapter(second) - adapter(first)).abs().max() < 1e-3
    assert Reranker.from_pretrained(second / "model").scorer.builder.max_passage_tokens == 9
    with pytest.raises(SystemExit, match=r"has its own adapter: drop model.lora.r="):
        train(tmp_path / "third", start_from, "model.lora.r=8")
    with pytest.raises(SystemExit, match="needs another output_dir"):
        train(first, start_from, "overwrite=true")


def test_an_adapter_trains_on_a_fully_fine_tuned_model(train, tmp_path):
    full = train(tmp_path / "full", "model.lora=null", "scorer=set", "optim.lr=0.003")
    on_top = train(tmp_path / "top", f"checkpoint={full / 'model'}", "optim.lr=1e-9")
    before, after = (
        [hit.score for hit in Reranker.from_pretrained(each / "model").rank("q", ["gold", "stone"])]
        for each in (full, on_top)
    )
    assert after == pytest.approx(before, abs=1e-3)


def test_it_stops_after_validations_with_no_gain(train, tmp_path):
    still = ["optim.lr=1e-12", "trainer.max_steps=50", "validate_every=2"]
    assert metrics(train(tmp_path, *still, "patience=3"))["steps"] == 6
