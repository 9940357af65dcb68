import gc
import os
import sys

import msgspec
import pytest
import torch
from hypothesis import settings

from lightning_rerank.cli.main import run
from tests import tiny, warm
from tests.runs import metrics

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"  # Tiny models only wait on a second thread.
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["LIGHTNING_RERANK_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _quick_processes():
    gc.freeze()  # Each full collection would walk all the libraries' objects.
    with warm.serving():
        yield


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """A tiny Llama with its tokenizer."""
    return tiny.save_base(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="session")
def gold(tmp_path_factory):
    """A folder with train.jsonl and val.jsonl, and 31 random lists in uneven.jsonl."""
    folder = tmp_path_factory.mktemp("gold")
    tiny.write_gold_lists(folder / "train.jsonl", 400)
    tiny.write_gold_lists(folder / "val.jsonl", 24, seed=4)  # A few steps do beat the start.
    sizes = [2 + number * 5 % 8 for number in range(31)]
    lists = tiny.random_lists(sizes)
    (folder / "uneven.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(lists))
    return folder


@pytest.fixture(scope="session")
def command():
    """Runs `train` or `evaluate` in this process, from its command line."""

    def run_command(name, *overrides):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", [name])
            run(name, [str(override) for override in overrides])

    return run_command


@pytest.fixture(scope="session")
def arguments(base, gold):
    """The command line for a few steps on the gold task."""

    def overriding(folder, *overrides):
        defaults = {
            "model.name": base,
            "data.train": gold / "train.jsonl",
            "data.val": gold / "val.jsonl",
            "data.overlap": "allow",  # The gold task has too few words to keep its queries apart.
            "trainer.max_steps": 3,
            "trainer.accelerator": "cpu",
            "trainer.precision": "32-true",
            "optim.lr": 0.01,
            "output_dir": folder,
        }
        return [*(f"{key}={value}" for key, value in defaults.items()), *overrides]

    return overriding


@pytest.fixture(scope="session")
def train(command, arguments):
    """Trains in this process, or in ranks that it starts. Returns the output folder."""

    def run_training(folder, *overrides):
        command("train", *arguments(folder, *overrides))
        return folder

    return run_training


@pytest.fixture(scope="session")
def trained(train, tmp_path_factory):
    """A finished run of FIRST. Tests must not change its files."""
    folder = train(tmp_path_factory.mktemp("trained"), "trainer.max_steps=10")
    assert metrics(folder)["best_step"] == 10
    return folder
