"""The manual's commands and examples keep working."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser

from lightning_rerank.cli.config import read_config
from lightning_rerank.cli.evaluate import gather_tests
from lightning_rerank.cli.main import CONF
from lightning_rerank.cli.overrides import for_hydra
from lightning_rerank.settings.evaluation import EvaluationSettings
from lightning_rerank.settings.run import RunSettings

ROOT = Path(__file__).parents[1]
TEXT = "\n".join(
    page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
)
COMMANDS = re.findall(
    r"^(?:[^`|\n]*(?:python|--) +|lightning-rerank )(train|evaluate)(?:\.py)?( .*|)$",
    TEXT.replace("\\\n", " "),
    re.M,
)
OTHER_COMMANDS = re.findall(
    r"^lightning-rerank (prepare|compare|export) (.*)$", TEXT.replace("\\\n", " "), re.M
)


def first_job(arguments):
    parser = OverridesParser.create()
    for argument in shlex.split(arguments, comments=True):
        if argument not in ("-m", "--multirun"):
            override = parser.parse_override(argument)
            is_sweep = override.is_sweep_override()
            yield argument.split(",")[0] if is_sweep else argument


@pytest.mark.parametrize(("name", "arguments"), COMMANDS)
def test_documented_commands_compose(name, arguments):
    kind = RunSettings if name == "train" else EvaluationSettings
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose(name, for_hydra(list(first_job(arguments))))
    if name == "evaluate":
        gather_tests(config)
    assert "_target_" in read_config(config, kind)[1]


@pytest.mark.parametrize(("name", "arguments"), OTHER_COMMANDS)
def test_the_other_documented_commands_parse(name, arguments):
    parser = import_module(f"lightning_rerank.cli.{name}").make_parser()
    assert parser.parse_known_args(shlex.split(arguments, comments=True))[1] == []


@pytest.mark.parametrize(
    "example", re.findall(r"```python\n(from lightning_rerank import .*?)```", TEXT, re.S)
)
def test_reranker_examples_run(example, trained, base, capsys):
    example = example.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(base))
    exec(example.replace("outputs/quickstart", str(trained)), {})
    assert "def " in capsys.readouterr().out
