"""Overrides as users type them, turned into what Hydra takes."""

import re
from collections.abc import Sequence
from glob import escape
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from lightning_rerank.errors import InputError

_SWEEP_FLAGS = "-m", "--multirun"
_PATH_KEYS = {
    *("checkpoint", "run", "baseline", "name", "output_dir"),
    *("model.name", "scorer.template", "loss.propensity", "loss.ips.reference"),
    *("data.train", "data.val", "data.test", "data.qrels", "data.topics", "data.corpus"),
}


def for_hydra(arguments: Sequence[str]) -> list[str]:
    """Hydra takes no flag between two overrides, so the one for a sweep goes first."""
    is_sweep = any(each in _SWEEP_FLAGS or _is_pattern(each) for each in arguments)
    others = (each for each in arguments if each not in _SWEEP_FLAGS)
    return ["--multirun"] * is_sweep + [
        _each_checkpoint(each) if _is_pattern(each) else _quote_path(each) for each in others
    ]


def _is_pattern(argument: str) -> bool:
    key, _, value = argument.partition("=")
    return key == "checkpoint" and "*" in value and not Path(value).expanduser().exists()


def _each_checkpoint(argument: str) -> str:
    key, _, value = argument.partition("=")
    path = Path(value).expanduser()
    # Only the star is special: a run's name may hold brackets.
    pattern = "*".join(map(escape, re.split(r"\*+", str(path.relative_to(path.anchor)))))
    if not (folders := sorted(map(str, Path(path.anchor).glob(pattern)))):
        raise InputError(f"{argument} matches nothing")
    return f"{key}=choice({','.join(map(_quoted, folders))})"


def _quote_path(argument: str) -> str:
    """Hydra's grammar takes a path with `~`, brackets or accents only in quotes."""
    key, _, value = argument.partition("=")
    is_hydras = value in ("", "null") or value[0] in "'\"[" or "," in value
    return argument if key not in _PATH_KEYS or is_hydras else f"{key}={_quoted(value)}"


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
