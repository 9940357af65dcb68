"""The manual's commands and examples keep working."""

import re
import shlex
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir

from lightning_rerank.cli.config import read_config
from lightning_rerank.cli.main import CONF
from lightning_rerank.settings.evaluation import EvaluationSettings
from lightning_rerank.settings.run import RunSettings

ROOT = Path(__file__).parents[1]
TEXT = "\n".join(page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
COMMANDS = re.findall(r"^(?:\S*/)?python (train|evaluate)\.py((?:(?!--multirun).)*)$", TEXT, re.M)


@pytest.mark.parametrize(("name", "arguments"), COMMANDS)
def test_documented_commands_compose(name, arguments):
    kind = RunSettings if name == "train" else EvaluationSettings
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose(name, shlex.split(arguments, comments=True))
    assert "_target_" in read_config(config, kind)[1]


@pytest.mark.parametrize(
    "example", re.findall(r"```python\n(from lightning_rerank import .*?)```", TEXT, re.S)
)
def test_reranker_examples_run(example, trained, capsys):
    exec(example.replace("outputs/quickstart", str(trained)), {})
    assert "def " in capsys.readouterr().out
