"""Keeping text as text in a config, where OmegaConf would take `${...}` for a reference."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any


def escaped(value: Any) -> Any:
    """For a value that is already resolved, and goes into a config again."""
    return _each_text(value, partial(re.sub, r"(\\*)\$\{", r"\1\1\\${"))


def unescaped(value: Any) -> Any:
    return _each_text(value, partial(re.sub, r"(?<!\\)(\\*)\1\\\$\{", r"\1${"))


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
