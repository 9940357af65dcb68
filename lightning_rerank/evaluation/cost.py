"""What a piece of ranking took."""

from collections.abc import Iterable
from typing import Self

from msgspec import Struct
from msgspec.structs import astuple


class Cost(Struct, frozen=True, omit_defaults=True):
    prompts: int
    passes: int
    """Forward passes, which prompts share where they fit."""
    tokens: int
    seconds: float
    """Summed over the devices, without loading the model."""
    replies: int = 0
    repairs: int = 0

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))
