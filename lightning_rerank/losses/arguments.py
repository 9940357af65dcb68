"""Checks on a loss's arguments. Each returns the value, or raises an error that names it."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

from lightning_rerank.errors import InputError


def choice(name: str, value: str, *options: str) -> str:
    if value not in options:
        raise InputError(f"{name} must be {' or '.join(options)}, not {value!r}")
    return value


def count(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
    return value


def number(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def non_negative(name: str, value: float) -> float:
    if number(name, value) < 0:
        raise InputError(f"{name} must be at least 0, not {value!r}")
    return float(value)


def positive(name: str, value: float) -> float:
    if number(name, value) <= 0:
        raise InputError(f"{name} must be above 0, not {value!r}")
    return float(value)


def items(name: str, value: Sequence[Any] | None) -> list[Any]:
    if isinstance(value, str) or not isinstance(value, Sequence) or not value:
        raise InputError(f"{name} must be a list of numbers, not {value!r}")
    return list(value)
