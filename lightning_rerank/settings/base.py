"""What all settings are made of, and how they are checked."""

from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct, ValidationError, convert

from lightning_rerank.errors import InputError

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Precision = Literal["auto", "32-true", "bf16-mixed", "16-mixed"]
Order = Literal["original", "shuffled", "reversed"]


class Settings(Struct, forbid_unknown_fields=True):
    pass


S = TypeVar("S", bound=Settings)


def parse_settings(values: object, kind: type[S]) -> S:
    """Checks plain values against `kind`. The error names the key as users type it."""
    try:
        return convert(values, kind)
    except ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        raise InputError(f"{key.rstrip('`')}: {problem}" if key else problem) from None
