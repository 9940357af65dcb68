"""What an earlier release wrote must keep opening. Never write these files again: add a folder.

`format_1` is a run of four steps that was stopped after two, with its base model and data.
`attention_1` is an attention scorer that was tuned on that base model.
`d8e0835` and `7d7135b` are such runs by those commits, with offline propensities. Only the path of
the base model was made relative. The expected values are what each commit itself computed.
"""

import json
import shutil
from pathlib import Path

import pytest

from lightning_rerank import Reranker
from lightning_rerank.losses import Propensity
from tests.runs import logged, metrics

STORED = Path(__file__).parent / "stored"
TEXTS = ["river stone", "piano gold", "amber stone", "lemon stone"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    stored = STORED / "format_1"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "stored"))  # Its paths are relative.
    return Path("run")


@pytest.fixture(params=["d8e0835", "7d7135b"])
def released(run, request):
    shutil.rmtree(run)
    return shutil.copytree(STORED / request.param, run)


@pytest.fixture
def resume(run, command, tmp_path):
    def with_its_settings():
        experiment = tmp_path / "conf" / "experiment" / "stored.yaml"  # Defaults may change.
        experiment.parent.mkdir(parents=True)
        experiment.write_text("# @package _global_\n" + (run / "config.yaml").read_text())
        command("train", "--config-dir", tmp_path / "conf", "experiment=stored")

    return with_its_settings


def scores(model):
    hits = Reranker.from_pretrained(model, device="cpu").rank("where is gold", TEXTS)
    return [hit.score for hit in sorted(hits, key=lambda hit: hit.index)]


def test_a_model_folder_of_format_1_scores_as_it_did(run):
    assert scores(run / "model") == pytest.approx([0.70143, -0.05315, 1.15596, -0.28822], abs=1e-4)


def test_a_tuned_attention_scorer_of_format_1_scores_as_it_did(run):
    model = STORED / "attention_1"
    assert scores(model) == pytest.approx([-0.01498, -0.00442, -0.01774, -0.00567], abs=1e-4)


def test_a_checkpoint_of_format_1_resumes_as_it_did(run, resume):
    resume()
    assert len(logged(run, "train/loss")) == 2
    expected = [0.50884, 0.05534, 1.14425, -0.04539]
    assert scores(run / "checkpoints" / "last") == pytest.approx(expected, abs=1e-3)


def test_a_releases_model_folder_scores_as_it_did(released):
    expected = [0.23056, 0.07511, 0.98306, -0.32409]
    assert scores(released / "model") == pytest.approx(expected, abs=1e-4)


def test_a_releases_propensities_are_what_they_were(released):
    propensity = Propensity(4)
    propensity.load(released / "propensity.json")
    assert propensity.omega[0].tolist() == pytest.approx([2.125, 0.625, 0.625, 0.625])


def test_a_releases_checkpoint_ends_as_its_own_run_did(released, resume, capsys):
    resume()
    assert "Resuming after step 2" in capsys.readouterr().err
    assert metrics(released)["steps"] == 4
    assert json.loads((released / "model/reranker.json").read_text())["max_passage_tokens"] == 128
    expected = [0.03725, 0.25062, 0.81668, -0.15776]
    assert scores(released / "checkpoints" / "last") == pytest.approx(expected, abs=1e-3)
