"""What a model has computed so far."""

from dataclasses import astuple, dataclass
from operator import add, sub


@dataclass(frozen=True)
class Usage:
    """Totals for one process. Subtract an earlier reading for the cost of the work since."""

    passes: int = 0
    tokens: int = 0
    """Without padding and filler."""
    replies: int = 0
    """The orders that `scorer=generate` has written."""
    repairs: int = 0
    """Those of them that were not well formed."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*map(sub, astuple(self), astuple(other)))
