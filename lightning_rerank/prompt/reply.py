"""Reading a written order, such as `[3] > [1] > [2]`, however it has gone wrong."""

import re
from typing import NamedTuple

from lightning_rerank.prompt.identifiers import Identifiers

# A name counts beside a bracket or a `>`. So the "20" of "20 passages are provided" does not, nor
# does an item's number in "1. [7] > 2. [4]".
MENTION = r"\[\s*({0})\b|\b({0})\s*[\]>]|(?<=>)\s*({0})\b(?![.)]\s*\[)"


class Reply(NamedTuple):
    named: list[int]
    """Indices of candidates, best first, each where it was first mentioned."""
    size: int
    repaired: bool
    """Whether the text was anything but each name once, in the form that training teaches."""

    @property
    def scores(self) -> list[float]:
        """From `size` down, in input order.

        Candidates that were left out tie at the mean of the scores that remain. To append them in
        input order would lend the model the first stage's ranking.
        """
        scores = [(self.size - len(self.named) + 1) / 2] * self.size
        for rank, index in enumerate(self.named):
            scores[index] = float(self.size - rank)
        return scores


def read_reply(text: str, size: int, identifiers: Identifiers) -> Reply:
    """Drops repeats, names that no candidate has, and all other text."""
    indices = {name: index for index, name in enumerate(identifiers.names[:size])}
    mentions = map("".join, re.findall(MENTION.format(identifiers.pattern), text))
    names = [name for name in dict.fromkeys(mentions) if name in indices]
    well_formed = len(names) == size and text.strip() == " > ".join(f"[{n}]" for n in names)
    return Reply([indices[name] for name in names], size, not well_formed)
