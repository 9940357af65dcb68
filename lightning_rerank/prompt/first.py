"""FIRST's prompt: the passages under letters, and the answer `[C] > [A] > ...`."""

from collections.abc import Sequence
from itertools import chain, takewhile

from lightning_rerank.errors import InputError
from lightning_rerank.prompt.identifiers import LETTERS
from lightning_rerank.prompt.listing import Listing
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.prompt.template import Template
from lightning_rerank.prompt.tokens import TextEncoder
from lightning_rerank.settings.scorer import FirstSettings


class FirstLayout(Listing):
    def __init__(self, template: Template, settings: FirstSettings) -> None:
        super().__init__(template, settings)
        self._learn_bracket = settings.learn_bracket
        self.answer_start, self.readout = _letter_tokens(self._encoder)

    def _prompt(self, size: int, tokens: Tokens, grades: Sequence[Sequence[int]] | None) -> Prompt:
        """The answer stops before the lowest grade, whose order is only noise."""
        order = list(chain(*grades[:-1])) if grades else []
        start, rest = self.answer_start, self._answer(order)
        if rest and self._learn_bracket:
            return Prompt(size, tokens, start + rest, scored_at=len(start))
        return Prompt(size, tokens + start, rest)

    def _answer(self, order: Sequence[int]) -> Tokens:
        if not order:
            return ()
        rest = "".join(f"] > [{LETTERS.names[index]}" for index in order[1:]) + "]"
        return self.readout[order[0]], *self._encoder.markup(rest)


def _letter_tokens(encoder: TextEncoder) -> tuple[Tokens, list[int]]:
    """The tokens that every answer starts with, and the one that follows for each letter.

    Some tokenizers split `[A` and some merge it. Where that differs from letter to letter, we
    split them all.
    """
    in_context = [encoder.markup(f"[{letter}]") for letter in LETTERS.names]
    split = [encoder.markup("[") + encoder.markup(letter) for letter in LETTERS.names]
    for answers in (in_context, split):
        columns = list(zip(*answers, strict=False))
        shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
        tokens = [token for answer in answers for token in answer[shared : shared + 1]]
        spelled = [str(encoder.tokenizer.decode([token])).strip(" [") for token in tokens]
        if spelled == list(LETTERS.names):
            return answers[0][:shared], tokens
    raise InputError("scorer=first needs a tokenizer with one token for each of the letters A to Z")
