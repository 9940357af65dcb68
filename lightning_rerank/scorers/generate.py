"""Generation (RankGPT, RankZephyr): the model writes the whole order, as `[3] > [1] > [2]`."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from msgspec.structs import replace

from lightning_rerank.model.usage import Usage
from lightning_rerank.prompt.builder import Wording
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.scorers.listing import (
    LETTERS,
    NUMBERS,
    Grades,
    Identifiers,
    Listing,
    answer_loss,
    asking,
)
from lightning_rerank.scorers.rank_llm import read_template
from lightning_rerank.scorers.scorer import Export, Scores

_DISTINCT_NAMES = 100  # Later numbers are as good as made of the tokens of these.
# A name counts beside a bracket or a `>`. So the "20" of "20 passages are provided" does not, nor
# does an item's number in "1. [7] > 2. [4]".
_MENTION = r"\[\s*({0})\b|\b({0})\s*[\]>]|(?<=>)\s*({0})\b(?![.)]\s*\[)"


class GenerateScorer(Listing, kw_only=True):
    """The ranks in its reply are the scores. It trains with the LM term alone."""

    identifiers: Literal["letters", "numbers"] = "letters"
    """A number may take a token for each digit."""
    prompt: Wording = asking("List all the identifiers, best first.")

    name = "generate"
    only_orders = True
    spare_tokens = 8  # For the end of the turn, and a slip or two.

    @property
    def names(self) -> Identifiers:
        return NUMBERS if self.identifiers == "numbers" else LETTERS

    @property
    def mention_pattern(self) -> str:
        return _MENTION.format(self.names.pattern)

    @cached_property
    def tokens(self) -> list[int]:
        """Those that a good reply is made of."""
        indices = range(min(len(self.names.names), _DISTINCT_NAMES))
        mentions = (self._mention(index, first) for index in indices for first in (True, False))
        return sorted({token for mention in mentions for token in mention})

    @cached_property
    def stops(self) -> set[int]:
        added = self.builder.encoder.tokenizer.added_tokens_decoder
        return {key for key, each in added.items() if each.special}

    def score(self, prompts: Sequence[Prompt]) -> Scores:
        """Prompts that were encoded with their answers only get the LM term, and equal scores."""
        import torch

        from lightning_rerank.model.decoding import decode

        if not prompts[0].to_write:
            logits = self.backbone(prompts, self.tokens, vocabulary=True)
            values = logits.new_zeros(len(prompts), max(prompt.size for prompt in prompts))
            return Scores(values, answer_loss(logits, prompts))
        rows = map(self._scores, prompts, decode(self.backbone, prompts, self.stops, self.tokens))
        return Scores.of(torch.tensor(row, dtype=torch.float32) for row in rows)

    def with_ending(self, size: int, tokens: Tokens, grades: Grades | None) -> Prompt:
        if grades is None:
            length = sum(len(self._mention(index, index == 0)) for index in range(size))
            return Prompt(size, tokens, to_write=length + self.spare_tokens)
        if len(grades) < 2:
            return Prompt(size, tokens)
        end = self.builder.encoder.tokenizer.eos_token_id
        choices = [*self._choices(grades), *([] if end is None else [(end,)])]
        return Prompt(size, tokens, tuple(each[0] for each in choices), choices=choices)

    def resolved(self, base: Any) -> Self:
        if not self.template:
            return self
        prompt, letters, has_letters = read_template(self.template)
        identifiers = "letters" if has_letters else "numbers"
        return replace(self, prompt=prompt, letters=letters, identifiers=identifiers, template=None)

    def export(self, model: Any, list_size: int | None) -> Export:
        summary = f"It reads a query and passages under {self.identifiers}, and writes their order."
        return self._exported(summary, "generate.py.jinja", list_size, "")

    def _scores(self, prompt: Prompt, written: Tokens | None) -> list[float]:
        if written is None:
            return [math.nan] * prompt.size
        text = str(self.builder.encoder.tokenizer.decode(list(written)))
        reply = read_reply(text, prompt.size, self.names)
        self.backbone.usage += Usage(replies=1, repairs=int(reply.repaired))
        return reply.scores

    def _choices(self, grades: Grades) -> Iterator[Tokens]:
        """Each token of the answer, and then the one that each other tied candidate would put.

        A model that never wrote the lowest grade would not learn to finish. This has it written,
        without teaching an order that is only noise.
        """
        for number, tied in enumerate(grades):
            for place in range(len(tied)):
                mentions = [self._mention(index, number == place == 0) for index in tied[place:]]
                for at, token in enumerate(mentions[0]):
                    yield tuple(mention[at] for mention in mentions)
                    mentions = [m for m in mentions if m[at] == token and len(m) > at + 1]

    def _mention(self, index: int, first: bool) -> Tokens:
        return self.builder.encoder.markup(f"{'' if first else ' > '}[{self.names.names[index]}]")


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
    mentions = map("".join, re.findall(_MENTION.format(identifiers.pattern), text))
    names = [name for name in dict.fromkeys(mentions) if name in indices]
    well_formed = len(names) == size and text.strip() == " > ".join(f"[{n}]" for n in names)
    return Reply([indices[name] for name in names], size, not well_formed)
