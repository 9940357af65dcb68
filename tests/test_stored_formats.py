"""What an earlier release wrote must keep opening. Never write these files again: add a folder.

`format_1` is a run of four steps that was stopped after two, with its base model and data.
`attention_1` is an attention scorer that was tuned on that base model.
"""

import shutil
from pathlib import Path

import pytest

from lightning_rerank import Reranker
from tests.runs import logged

TEXTS = ["river stone", "piano gold", "amber stone", "lemon stone"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    stored = Path(__file__).parent / "stored" / "format_1"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "stored"))  # Its paths are relative.
    return Path("run")


def scores(model):
    hits = Reranker.from_pretrained(model, device="cpu").rank("where is gold", TEXTS)
    return [hit.score for hit in sorted(hits, key=lambda hit: hit.index)]


def test_a_model_folder_of_format_1_scores_as_it_did(run):
    assert scores(run / "model") == pytest.approx([0.70143, -0.05315, 1.15596, -0.28822], abs=1e-4)


def test_a_tuned_attention_scorer_of_format_1_scores_as_it_did(run):
    model = Path(__file__).parent / "stored" / "attention_1"
    assert scores(model) == pytest.approx([-0.01498, -0.00442, -0.01774, -0.00567], abs=1e-4)


def test_a_checkpoint_of_format_1_resumes_as_it_did(run, command, tmp_path):
    experiment = tmp_path / "conf" / "experiment" / "stored.yaml"  # Defaults may change.
    experiment.parent.mkdir(parents=True)
    experiment.write_text("# @package _global_\n" + (run / "config.yaml").read_text())
    command("train", "--config-dir", tmp_path / "conf", "experiment=stored")
    assert len(logged(run, "train/loss")) == 2
    expected = [0.50884, 0.05534, 1.14425, -0.04539]
    assert scores(run / "checkpoints" / "last") == pytest.approx(expected, abs=1e-3)
