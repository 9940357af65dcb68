"""A table's cell as text or as a number, however the table spells it."""

import re
from functools import lru_cache
from math import isfinite
from typing import Any

from lightning_rerank.errors import InputError

NUMBERS = {"label", "rating", "gain", "rank", "score"} | {
    f"{whose}_score" for whose in ("teacher", "positive", "negative")
}
"""The roles that hold numbers."""

_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_MISSING = {"", "na", "n/a", "null", "none", "nan"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def as_text(value: Any, role: str) -> str:
    """No word stands for a missing text: `NA` and `null` are queries like any other."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict | bytes):
        raise InputError(f"{role} must be text, not a {type(value).__name__}")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # One gap makes pandas save a column of ids as floats.
    return "" if value is None or value != value else str(value)


def as_number(value: Any, role: str, decimal_comma: bool = False) -> float | None:
    """With `decimal_comma`, even `1,234` is a fraction."""
    if type(value) is float and isfinite(value):
        return value
    return _parsed(str(value), role, decimal_comma)


def is_number(cell: str) -> bool:
    """Or a missing one."""
    try:
        as_number(cell, "", decimal_comma=True)
    except InputError:
        return False
    return True


@lru_cache(maxsize=256)
def _parsed(value: str, role: str, decimal_comma: bool) -> float | None:
    text = value.strip().lower()
    if text in _MISSING:
        return None
    if text in _WORDS:
        return _WORDS[text]
    if not decimal_comma and _THOUSANDS.fullmatch(text):
        readings = f"{text.replace(',', '.')} or {text.replace(',', '')}"
        raise InputError(f"{role} {value!r} may be {readings}; write it as one of those")
    try:
        number = float(text.replace(",", ".").replace("−", "-"))
    except ValueError:
        raise InputError(f"{role} {text[:40]!r} is not a number") from None
    if not isfinite(number):
        raise InputError(f"{role} is infinite")
    return number
