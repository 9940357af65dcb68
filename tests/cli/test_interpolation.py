"""Users' text that holds `${...}` stays text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from lightning_rerank.cli.config_file import ConfigFile
from tests.runs import metrics


@given(st.lists(st.sampled_from(["${", "}", "\\", "$", "seed", "oc.env:HOME", " "])).map("".join))
def test_a_saved_config_gives_back_the_same_text(tmp_path_factory, text):
    folder, values = tmp_path_factory.getbasetemp(), {"seed": 1, "prompt": {"lines": [text]}}
    ConfigFile(values, {}).write(folder)
    assert ConfigFile.read(folder).values == values
    assert OmegaConf.to_container(OmegaConf.load(folder / "config.yaml"), resolve=True) == values


@pytest.mark.parametrize("text", ["${oc.env:HOME}", "${price}"])
def test_a_models_instruction_reaches_later_runs_as_it_was(train, command, gold, tmp_path, text):
    first = train(tmp_path / "first", f"scorer.prompt.instruction='\\{text}'")
    second = train(tmp_path / "second", f"checkpoint={first / 'model'}")
    assert ConfigFile.read(second).values["scorer"]["prompt"]["instruction"] == text
    assert (
        json.loads((second / "model/reranker.json").read_text())["scorer"]["prompt"]["instruction"]
        == text
    )

    moved = second.rename(tmp_path / text)
    command(
        "evaluate",
        f"checkpoint={tmp_path}/$*/model",
        f"data.test={gold}/val.jsonl",
        "depth=3",
        "report=false",
    )
    assert metrics(moved / "eval" / "val-depth3")["queries"]
