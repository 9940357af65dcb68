"""The manual's commands and examples keep working."""

import re
import shlex
import sys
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
from tests import tiny

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TEXT = "\n".join(page.read_text() for page in PAGES)
SNIPPET = re.compile(r"```python\n(.*?)```", re.S)
COMMANDS = re.findall(
    r"^(?:[^`|\n]*(?:python|--) +|lightning-rerank )(train|evaluate)(?:\.py)?( .*|)$",
    TEXT.replace("\\\n", " "),
    re.M,
)
OTHER_COMMANDS = re.findall(
    r"^lightning-rerank (prepare|compare|export) (.*)$", TEXT.replace("\\\n", " "), re.M
)


@pytest.fixture(autouse=True)
def _with_the_examples(monkeypatch):
    """Other tests import their own copies under the same name."""
    monkeypatch.syspath_prepend(ROOT)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "examples"]:
        del sys.modules[name]


def first_job(arguments):
    parser = OverridesParser.create()
    # Hydra's command line puts this folder on the search path.
    arguments = re.sub(
        r"--config-dir (\S+)",
        lambda found: shlex.quote(f"hydra.searchpath=['file://{ROOT / found[1]}']"),
        arguments,
    )
    # A pattern is refused unless it matches a run, so it stands for one.
    arguments = re.sub(r"(checkpoint|run)=\S*\*[^\s'\"]*", r"\1=RUN", arguments)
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
    "page", [page for page in PAGES if SNIPPET.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_snippets_run_in_order(page, trained, base, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("train", "val", "test")):
        tiny.write_gold_lists(tmp_path / f"{name}.jsonl", 8, seed=seed)
    code = "\n".join(SNIPPET.findall(page.read_text()))
    code = code.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(base))
    exec(code.replace("outputs/quickstart", str(trained)), {})
    if "print(" in code:
        assert re.search("def rmtree|RR@10", capsys.readouterr().out)
    for folder in re.findall(r'save_pretrained\("(.*?)"', code):
        assert Path(folder, "reranker.json").exists()


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_links_lead_somewhere():
    links = [
        (page, link)
        for page in {*PAGES, *ROOT.glob("*.md")}
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
    ]
    for file in [*ROOT.glob("conf/**/*.yaml"), *ROOT.glob("lightning_rerank/**/*.py")]:
        links += [(PAGES[0], link) for link in re.findall(r"docs/\S+\.md", file.read_text())]
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), (page, link)
        assert not anchor or anchor in anchors(target), (page, link)
