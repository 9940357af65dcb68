"""The `compare` command."""

import argparse
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import OmegaConf
from rich.console import Console

from lightning_rerank.cli.config import register_defaults
from lightning_rerank.cli.config_file import ConfigFile, is_run_folder
from lightning_rerank.comparison.differences import INCIDENTAL_GROUPS, Keys, Setup, flatten
from lightning_rerank.comparison.folders import Search, with_versions
from lightning_rerank.comparison.rows import add_tests, choose_baseline, group_into_rows, named_by
from lightning_rerank.comparison.table import Comparison, as_latex, as_markdown, for_terminal
from lightning_rerank.disk import Draft, Ledger, publish, scratch
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.files import MEASURE, as_csv
from lightning_rerank.evaluation.report.table import printable
from lightning_rerank.settings.base import CONF

_FORMATS: dict[str, Callable[[Comparison], str]] = {
    "markdown": as_markdown,
    "csv": lambda comparison: as_csv(comparison.records()),
    "latex": as_latex,
}
_TABLE_FILES = {".md": "markdown", ".csv": "csv", ".tex": "latex"}
_SUFFIXES = (*_TABLE_FILES, ".png", ".pdf", ".svg")


def main(arguments: Sequence[str]) -> None:
    options = make_parser().parse_intermixed_args(arguments)
    for path in options.output:
        if path.suffix.lower() not in _SUFFIXES:
            raise InputError(f"--output {path}: the name must end in one of {', '.join(_SUFFIXES)}")
    comparison = _compare(options)
    if options.format == "terminal":
        Console(width=None if sys.stdout.isatty() else 160).print(for_terminal(comparison))
    else:
        print(_FORMATS[options.format](comparison), end="")
        sys.stderr.writelines(f"{line}\n" for line in comparison.warnings())
    for path in options.output:
        _save(comparison, path)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "lightning-rerank compare", description="Turn the runs under some folders into one table."
    )
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="runs, or folders that hold runs")
    add("--test", metavar="NAME", help="compare each run's eval/NAME, not its validation")
    add("--measure", default=MEASURE, help="as named in metrics.json (default: %(default)s)")
    add("--baseline", metavar="ROW", help="KEY=VALUE,..., a folder, or none (default: first row)")
    add("--by", metavar="KEY,...", help="name the rows by these keys (default: all that differ)")
    add("--format", choices=["terminal", *_FORMATS], default="terminal", help="what to print")
    saving = f"also save a table or a plot ({', '.join(_SUFFIXES)}); may be repeated"
    add("-o", "--output", action="append", default=[], type=Path, metavar="FILE", help=saving)
    return parser


def _compare(options: argparse.Namespace) -> Comparison:
    search = Search(is_run_folder, _read_setup)
    search.read(options.folders, options.measure, options.test)
    if not search.results:
        reasons = (printable(f"{folder}: {why}") for folder, why in search.left_out.items())
        where = ", ".join(map(str, options.folders))
        raise InputError("\n  ".join([f"found no results to compare in {where}", *reasons]))
    rows = group_into_rows(with_versions(search.results))
    if options.by is not None:
        rows = named_by(rows, [key.strip() for key in options.by.split(",")])
    if baseline := choose_baseline(rows, options.baseline):
        add_tests(rows, baseline)
    split = "validation" if search.is_validation else options.test
    title = f"{options.measure} on {split}" if split else options.measure
    return Comparison(title, rows, baseline, search.left_out)


def _read_setup(folder: Path) -> Setup:
    config = ConfigFile.read(folder)
    keys = flatten(config.values)
    choices = {
        group: option or "null"
        for group, option in config.choices.items()
        if group not in INCIDENTAL_GROUPS and not group.startswith("hydra/")
    }
    implied = _implied_by(tuple(choices.items())) if choices else {}
    # A key that came after the run was made has its default, unless all its section is off.
    later = {k: v for k, v in implied.items() if keys.get(k.rpartition(".")[0]) != "null"}
    return Setup(later | keys, choices, implied)


@cache
def _implied_by(choices: tuple[tuple[str, str], ...]) -> Keys:
    """Nothing, if this installation lacks one of the options."""
    # A group under a package of its own, such as loss@loss.plus.extra, was added with a +.
    overrides = [
        f"{'+' * ('@' in group)}{group}={option}" for group, option in choices if option != "null"
    ]
    register_defaults()
    try:
        with initialize_config_dir(str(CONF), version_base="1.3"):
            config: Any = OmegaConf.to_container(compose("train", overrides))
    except HydraException:
        return {}
    return flatten(config)


def _save(comparison: Comparison, path: Path) -> None:
    try:
        with scratch(path.parent) as draft:
            file = draft / path.name
            if name := _TABLE_FILES.get(path.suffix.lower()):
                file.write_text(_FORMATS[name](comparison), encoding="utf-8", newline="")
            else:
                from lightning_rerank.comparison.plot import plot  # matplotlib is slow to import.

                plot(comparison).savefig(file)
            publish({Ledger(path.parent, "compare"): Draft(draft)})
    except OSError as error:
        raise InputError(f"--output {path}: {error}") from None
