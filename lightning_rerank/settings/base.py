"""What all settings are made of, and how they are checked."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct, ValidationError, convert

from lightning_rerank.errors import InputError

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Precision = Literal["auto", "32-true", "bf16-mixed", "16-mixed"]
Order = Literal["original", "shuffled", "reversed"]

_PACKAGE = Path(__file__).parents[1]
# The wheel carries the configs inside the package. A clone has them beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


class Settings(Struct, forbid_unknown_fields=True):
    """Each field is a key, and its default is that of Python and of the command line alike."""


class FrozenSettings(Struct, forbid_unknown_fields=True, frozen=True):
    """One of these can be another field's default."""


S = TypeVar("S", bound=Settings)


def parse_settings(values: object, kind: type[S], section: str = "") -> S:
    """Checks plain values against `kind`. The error names the key as users type it."""
    try:
        return convert(values, kind)
    except ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        key = ".".join(filter(None, (section, key.rstrip("`"))))
        raise InputError(f"{key}: {problem}" if key else problem) from None
