"""The libraries that only some sources need."""

from importlib import import_module
from typing import Any

from lightning_rerank.errors import InputError


def import_extra(name: str, source: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        extra = name.replace("_", "-")
        raise InputError(f"{source} needs the {extra} extra: pip install '.[{extra}]'") from None
