"""The names that passages go by, in a prompt and in a reply."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from lightning_rerank.settings.scorer import GenerateSettings, ListingSettings


@dataclass(frozen=True)
class Identifiers:
    kind: str
    names: Sequence[str]
    pattern: str
    """Matches anything that looks like one."""

    def escape(self, text: str) -> str:
        """In users' text, `[B]` must not read as the second passage's name."""
        return re.sub(rf"\[({self.pattern})\]", r"(\1)", text)


LETTERS = Identifiers("letters", ascii_uppercase, "[A-Z]")
NUMBERS = Identifiers("numbers", [str(number) for number in range(1, 1000)], "[0-9]+")


def identifiers_of(scorer: ListingSettings) -> Identifiers:
    is_numbered = isinstance(scorer, GenerateSettings) and scorer.identifiers == "numbers"
    return NUMBERS if is_numbered else LETTERS
