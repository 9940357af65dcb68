import os
import sys

import pytest
import torch
from hypothesis import settings

from lightning_rerank.cli.main import run
from tests import tiny

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"  # Tiny models only wait on a second thread.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    """A tiny Llama with its tokenizer."""
    return tiny.save_base(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="session")
def gold(tmp_path_factory):
    """A folder with train.jsonl and val.jsonl."""
    folder = tmp_path_factory.mktemp("gold")
    tiny.write_gold_lists(folder / "train.jsonl", 400)
    tiny.write_gold_lists(folder / "val.jsonl", 24, seed=1)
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
def train(command, base, gold):
    """A few steps on the gold task. Returns the output folder."""

    def run_training(folder, *overrides):
        defaults = {
            "model.name": base,
            "data.train": gold / "train.jsonl",
            "data.val": gold / "val.jsonl",
            "trainer.max_steps": 3,
            "trainer.accelerator": "cpu",
            "trainer.precision": "32-true",
            "optim.lr": 0.01,
            "output_dir": folder,
        }
        command("train", *(f"{key}={value}" for key, value in defaults.items()), *overrides)
        return folder

    return run_training


@pytest.fixture(scope="session")
def trained(train, tmp_path_factory):
    """A finished run of FIRST. Tests must not change its files."""
    return train(tmp_path_factory.mktemp("trained"), "trainer.max_steps=10")
