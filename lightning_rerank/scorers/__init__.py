"""Scorers: lists in, scores out. Each holds its own settings, prompt, readout and export."""

from collections.abc import Mapping
from typing import Any

from msgspec import to_builtins
from msgspec.structs import fields

from lightning_rerank.errors import InputError
from lightning_rerank.plugins import Plugin
from lightning_rerank.prompt.builder import Wording
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.scorers.attention.scorer import AttentionScorer
from lightning_rerank.scorers.first import FirstScorer
from lightning_rerank.scorers.generate import GenerateScorer
from lightning_rerank.scorers.scorer import Export, Scorer, Scores
from lightning_rerank.scorers.set import SetScorer
from lightning_rerank.settings.base import parse_settings

__all__ = [
    "AttentionScorer",
    "Export",
    "FirstScorer",
    "GenerateScorer",
    "Prompt",
    "Scorer",
    "Scores",
    "SetScorer",
    "Wording",
]

SCORERS: dict[str, type[Scorer]] = {
    kind.name: kind for kind in (FirstScorer, SetScorer, GenerateScorer, AttentionScorer)
}
DEFAULT_SCORER = FirstScorer.name

GivenScorer = str | Mapping[str, Any] | Scorer | type[Scorer]
"""A name, its keys with `name` or `_target_`, a scorer, or its class."""


def make_scorer(given: GivenScorer, supplied: object = None) -> Scorer:
    """A `_target_` that is only a name must be that of `supplied`, as nothing is imported."""
    if isinstance(given, Scorer):
        return make_scorer(to_builtins(given) | {"_target_": type(given)})  # It checks the fields.
    keys: dict[str, Any] = (
        dict(given)
        if isinstance(given, Mapping)
        else {"name" if isinstance(given, str) else "_target_": given}
    )
    name, kind = keys.pop("name", None), keys.pop("_target_", None)
    if isinstance(kind, str):
        if not is_class_of(kind, supplied):
            raise Plugin.missing("scorer", kind)
        kind = supplied if isinstance(supplied, type) else type(supplied)
    kind = kind or SCORERS.get(str(name))
    if not (isinstance(kind, type) and issubclass(kind, Scorer)):
        raise InputError(
            f"scorer must be one of {', '.join(SCORERS)} or a Scorer, not {kind or name!r}"
        )
    (usual,) = (each.default for each in fields(kind) if each.name == "prompt")
    if isinstance(keys.get("prompt"), Mapping) and isinstance(usual, Wording):
        keys["prompt"] = to_builtins(usual) | dict(keys["prompt"])
    return parse_settings(keys, kind, "scorer")


def is_class_of(target: str, supplied: object) -> bool:
    """Its module does not count: a script's own class is in `__main__` there, and not elsewhere."""
    kind = supplied if isinstance(supplied, type) else type(supplied)
    return target.rpartition(".")[2] == kind.__name__
