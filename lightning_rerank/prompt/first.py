"""FIRST's prompt: the passages under letters, and the answer `[C] > [A] > ...`."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from string import ascii_uppercase as LETTERS

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.prompt.template import Template
from lightning_rerank.prompt.tokens import TextEncoder
from lightning_rerank.settings.scorer import FirstSettings

_IDENTIFIER = re.compile(r"\[([A-Z])\]")
_FEWER_PASSAGES = "the passages in one prompt (data.list_size, schedule.window)"


class FirstLayout:
    def __init__(self, template: Template, settings: FirstSettings) -> None:
        self.template = template
        self._encoder = template.encoder
        self._letter_first = settings.letters == "before"
        self._answer_start, self.readout = _letter_tokens(self._encoder)

    def encode(self, ranking: RankingList, *, with_answer: bool = False) -> Prompt:
        passages = self._passages(ranking)
        prompt = self._assemble(ranking, passages, _answer_order(ranking) if with_answer else [])
        self._require_fit(ranking, prompt)
        return prompt

    def check(self, lists: Iterable[RankingList], width: int, *, with_answer: bool = False) -> None:
        longest_possible = (0,) * self.template.max_passage_tokens
        for ranking in lists:
            size = min(width, len(ranking))
            answer = range(size - 1 if with_answer else 0)
            worst_case = self._assemble(ranking, [longest_possible] * size, answer)
            # Most lists fit whatever their passages hold, and need not be tokenized here.
            if not self.template.fits(worst_case.length):
                passages = sorted(self._passages(ranking), key=len, reverse=True)
                self._require_fit(ranking, self._assemble(ranking, passages[:size], answer))

    def _passages(self, ranking: RankingList) -> list[Tokens]:
        space = " " if self._letter_first else ""
        passages = [_escape(candidate.passage) for candidate in ranking.candidates]
        return self._encoder.texts(passages, space, self.template.max_passage_tokens)

    def _assemble(
        self, ranking: RankingList, passages: Sequence[Tokens], answer: Sequence[int]
    ) -> Prompt:
        if len(passages) > len(LETTERS):
            raise InputError(
                f"{ranking.origin}: scorer=first has {len(LETTERS)} letters, too few for "
                f"{len(passages)} passages. Lower {_FEWER_PASSAGES}."
            )
        markup = self._encoder.markup
        tokens, footer = self.template.surround(ranking, len(passages), _escape)
        for letter, passage in zip(LETTERS, passages, strict=False):
            if self._letter_first:
                tokens += markup(f"[{letter}]") + passage + markup("\n")
            else:
                tokens += passage + markup(f" [{letter}]\n")
        return Prompt(len(passages), tokens + footer + self._answer_start, self._answer(answer))

    def _answer(self, order: Sequence[int]) -> Tokens:
        if not order:
            return ()
        rest = "".join(f"] > [{LETTERS[index]}" for index in order[1:]) + "]"
        return self.readout[order[0]], *self._encoder.markup(rest)

    def _require_fit(self, ranking: RankingList, prompt: Prompt) -> None:
        advice = f"data.max_passage_tokens or {_FEWER_PASSAGES}"
        self.template.require_fit(ranking, prompt.length, lower=advice)


def _escape(text: str) -> str:
    """In users' text, `[B]` must not read as the second passage's letter."""
    return _IDENTIFIER.sub(r"(\1)", text)


def _answer_order(ranking: RankingList) -> list[int]:
    """Best first, and without the lowest grade, whose order is only noise."""
    labels = ranking.labels
    lowest = min(labels)
    return sorted(
        (index for index, label in enumerate(labels) if label > lowest),
        key=lambda index: (-labels[index], ranking.candidates[index].tiebreak),
    )


def _letter_tokens(encoder: TextEncoder) -> tuple[Tokens, list[int]]:
    """The tokens that every answer starts with, and the one that follows for each letter.

    Some tokenizers split `[A` and some merge it. Where that differs from letter to letter, we
    split them all.
    """
    in_context = [encoder.markup(f"[{letter}]") for letter in LETTERS]
    split = [encoder.markup("[") + encoder.markup(letter) for letter in LETTERS]
    for answers in (in_context, split):
        columns = list(zip(*answers, strict=False))
        shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
        tokens = [token for answer in answers for token in answer[shared : shared + 1]]
        spelled = [str(encoder.tokenizer.decode([token])).strip(" [") for token in tokens]
        if spelled == list(LETTERS):
            return answers[0][:shared], tokens
    raise InputError("scorer=first needs a tokenizer with one token for each of the letters A to Z")
