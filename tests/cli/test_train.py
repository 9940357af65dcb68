import json
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir

from lightning_rerank.cli.config import read_config
from lightning_rerank.cli.main import CONF
from lightning_rerank.settings.evaluation import EvaluationSettings
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.training.objective import LossRecipe
from tests import tiny

ROOT = Path(__file__).parents[2]
OPTIONS = sorted(f"{path.parent.name}={path.stem}" for path in CONF.glob("*/*.yaml"))
OPTIONS += ["scorer=generate", "schedule=pairwise", "augmentation=none", "trainer=fsdp"]
GOOD = '{"query": "q", "candidates": [{"text": "a", "label": 1}, {"text": "b", "label": 0}]}'


@pytest.mark.parametrize("option", [each for each in OPTIONS if each != "loss=custom"])
def test_every_config_composes_for_both_commands(option):
    study = ["experiment=study_debiasing"] if option.startswith("arm=") else []
    overrides = [*study, option, "data.train=x", "data.weights=null"]
    with initialize_config_dir(str(CONF), version_base="1.3"):
        settings, loss = read_config(compose("train", overrides), RunSettings)
        other, _ = read_config(compose("evaluate", overrides), EvaluationSettings)
    assert len(LossRecipe(loss, {}).build(settings.scorer, 20).losses) == 1
    assert (other.scorer, other.model, other.data) == (
        settings.scorer,
        settings.model,
        settings.data,
    )


def test_the_default_is_debiasfirst_and_keeps_to_this_machine():
    settings = tiny.settings()
    assert (settings.augmentation.name, settings.loss.propensity) == ("position_aware", "online")
    assert (settings.scorer.letters, settings.logger.name) == ("after", "csv")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{broken", "line 2: not valid JSON"),
        (GOOD.replace('"label": 1', '"label": NaN'), r"line 2: candidates\[0\].label is NaN"),
        (GOOD.replace('"text"', '"docid": "d", "text"'), "line 2: duplicate docid 'd'"),
    ],
)
def test_bad_data_is_refused_before_the_model_is_looked_for(train, tmp_path, line, message):
    path = tmp_path / "lists.jsonl"
    path.write_text(f"{GOOD}\n{line}\n")
    with pytest.raises(SystemExit, match=f"^Error: {path}, {message}"):
        train(tmp_path / "run", f"data.train={path}", "model.name=./nowhere")
    assert not (tmp_path / "run").exists()


def test_a_list_too_long_for_the_context_is_refused_before_the_weights_load(train, tmp_path):
    base = tiny.save_base(tmp_path / "base", max_position_embeddings=40)
    (base / "model.safetensors").unlink()
    with pytest.raises(SystemExit, match=r"train.jsonl, line 1: .* context holds 40"):
        train(tmp_path / "run", f"model.name={base}")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("data.train=missing.jsonl", "missing.jsonl: no such file"),
        ("data.list_size=1", "data.list_size: Expected `int` >= 2"),
        ("optim.lr=fast", "optim.lr: Expected `float`, got `str`"),
        ("+data.lst_size=5", "data: .*unknown field `lst_size`"),
        ("schedule.step=20", "schedule: step=20 must be less than window=20"),
        ("schedule.step=0", "schedule.step: Expected `int` >= 1"),
        ("checkpoint_every=soon", "checkpoint_every"),
        ("loss=custom", "loss._target_ must be set"),
        ("loss._target_=nowhere.Loss", "loss._target_: cannot import 'nowhere.Loss'"),
        ("+loss.margin=1", "loss: .*margin"),
        ("loss=listnet loss.temperature=0", "loss: temperature"),
        ("loss.propensity=onlin", "onlin"),
        ("model.name=./nowhere", r"Cannot load the model ./nowhere \(model.name\)"),
        ("model.lora.target_modules=[nothing]", "model.lora.target_modules"),
        ("scorer.prompt.header='{qeury}'", "scorer.prompt: {qeury} is not"),
        ("trainer.accelerator=cpu trainer.precision=16-mixed", "16-mixed needs a GPU"),
    ],
)
def test_bad_settings_get_one_line_that_names_the_key(train, tmp_path, overrides, message):
    with pytest.raises(SystemExit, match=message) as stop:
        train(tmp_path, *overrides.split())
    assert "\n" not in str(stop.value)


def test_a_finished_run_is_replaced_only_on_request(train, gold, tmp_path):
    train(tmp_path, f"data.test={gold / 'val.jsonl'}")
    assert (tmp_path / "eval" / "val" / "run.trec").exists()
    with pytest.raises(SystemExit, match=r"already holds a run.*overwrite=true"):
        train(tmp_path, "trainer.max_steps=1")
    assert json.loads((tmp_path / "metrics.json").read_text())["steps"] == 3
    with pytest.raises(SystemExit, match="target_modules"):
        train(tmp_path, "overwrite=true", "model.lora.target_modules=[nothing]")
    backup = (tmp_path / "model").rename(tmp_path / "model.old")
    train(tmp_path, "trainer.max_steps=1", "overwrite=true")
    assert (backup / "reranker.json").exists()
    assert json.loads((tmp_path / "metrics.json").read_text())["steps"] == 1
    assert not (tmp_path / "eval").exists()


def test_a_folder_that_is_not_ours_is_never_replaced(train, tmp_path):
    precious = tiny.save_base(tmp_path / "model")
    (tmp_path / "config.yaml").write_text("mine: true")
    with pytest.raises(SystemExit, match="was not written by `train`"):
        train(tmp_path, "overwrite=true")
    assert (precious / "model.safetensors").exists()


def test_paths_are_taken_as_people_type_them(train, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    tiny.write_gold_lists(tmp_path / "Zoë's données (1).jsonl", 8)
    train("~/my run", "data.train=~/Zoë's données (1).jsonl", "name=1")
    assert (tmp_path / "my run" / "model").is_dir()


def test_each_job_of_a_sweep_has_its_own_folder(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train(tmp_path / "sweep", "loss=listnet,pairwise", "--multirun")
    for job, name in {"loss-listnet": "ListNetLoss", "loss-pairwise": "PairwiseLoss"}.items():
        assert name in (tmp_path / "sweep" / job / "config.yaml").read_text()


def python(*args, cwd):
    return subprocess.run(
        [sys.executable, *map(str, args)], cwd=cwd, capture_output=True, text=True
    )


@pytest.mark.slow
def test_with_no_data_given_it_trains_on_the_embedded_data_and_logs_to_wandb(base, tmp_path):
    short = ["data.limit=4", "data.max_passage_tokens=8", "name=run", f"model.name={base}"]
    result = python(
        ROOT / "train.py", *short, "logger=wandb", "logger.options.mode=offline", cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    assert "first stage" in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["outputs"]
    (log,) = (tmp_path / "outputs" / "run" / "wandb").glob("offline-run-*/*.wandb")
    assert all(
        key in log.read_bytes() for key in (b"train/loss", b"val/nDCG@10_shuffled", b"lm_weight")
    )


@pytest.mark.parametrize(
    ("argument", "code", "says"),
    [
        ("--help", 0, "position_aware"),
        ("optim.lrr=1", 1, "optim.lrr"),
        ("data.test=no", 1, "no such file"),
    ],
)
@pytest.mark.parametrize("script", ["train.py", "evaluate.py"])
def test_help_and_mistakes_are_answered_without_importing_torch(
    tmp_path, script, argument, code, says
):
    result = python("-X", "importtime", ROOT / script, argument, cwd=tmp_path)
    assert result.returncode == code
    assert says in result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    assert " torch\n" not in result.stderr


def test_the_installed_command_is_the_same(tmp_path):
    command = Path(sys.executable).with_name("lightning-rerank")
    assert "Rerank a test set" in python(command, "evaluate", "--help", cwd=tmp_path).stdout


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
@pytest.mark.parametrize(
    ("host", "restarts"), [([], True), (["-m", "cProfile", "-o", "profile"], False)]
)
def test_training_restarts_with_a_lean_heap_only_as_a_plain_script(tmp_path, host, restarts):
    shown = "overwrite=${oc.env:GLIBC_TUNABLES,unset}"
    result = python(*host, ROOT / "train.py", shown, "--cfg", "job", "--resolve", cwd=tmp_path)
    assert f"overwrite: {'glibc.malloc.tcache_count=0' if restarts else 'unset'}" in result.stdout
