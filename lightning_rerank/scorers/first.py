"""FIRST (Gangi Reddy et al., 2024): passages under letters, and the answer `[C] > [A] > ...`."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, takewhile
from typing import Annotated, Any, Self

from msgspec import Meta
from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.prompt.builder import Wording
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.scorers.listing import (
    LETTERS,
    Grades,
    Identifiers,
    Listing,
    answer_loss,
    asking,
    first_rows,
)
from lightning_rerank.scorers.rank_llm import read_template
from lightning_rerank.scorers.scorer import Export, Scores

BRACKET_WARNING = (
    'In a trial this model did not open its answer with "[", so rank_llm would read its scores at '
    "the wrong token. For rank_llm, train it with scorer.learn_bracket=true."
)

_TRIAL = RankingList(
    "", "Where do bees live?", (Candidate("", "Tides follow the moon."), Candidate("", "In hives."))
)


class FirstScorer(Listing, kw_only=True):
    """Where the answer starts: score = logit(the passage's letter).

    >>> FirstScorer(letters="before").has_answer
    True
    """

    readout: Annotated[str, Meta(pattern=r"^[^\W_]{2,}$")] = "".join(LETTERS.names)
    """The letters that name the passages. Each must be one token."""
    learn_bracket: bool = False
    """True adds the answer's first "[" to the LM term, as rank_llm needs."""
    prompt: Wording = asking("List the letters, best first.")

    name = "first"

    def __post_init__(self) -> None:
        if len(set(self.readout)) < len(self.readout):
            raise ValueError("readout has a letter twice")

    @cached_property
    def names(self) -> Identifiers:
        is_usual = self.readout == LETTERS.names
        return LETTERS if is_usual else Identifiers("letters", self.readout, f"[{self.readout}]")

    @property
    def answer_start(self) -> Tokens:
        return self._letter_tokens[0]

    @property
    def tokens(self) -> list[int]:
        return self._letter_tokens[1]

    def score(self, prompts: Sequence[Prompt]) -> Scores:
        letters = self.tokens[: max(prompt.size for prompt in prompts)]
        if not any(prompt.answer for prompt in prompts):
            return Scores(self.backbone(prompts, letters))

        logits = self.backbone(prompts, letters, vocabulary=True)
        rows = [row + p.scored_at for row, p in zip(first_rows(prompts), prompts, strict=True)]
        return Scores(logits[rows][:, letters], answer_loss(logits, prompts))

    def with_ending(self, size: int, tokens: Tokens, grades: Grades | None) -> Prompt:
        """The answer stops before the lowest grade, whose order is only noise."""
        order = list(chain(*grades[:-1])) if grades else []
        start, rest = self.answer_start, self._answer(order)
        if rest and self.learn_bracket:
            return Prompt(size, tokens, start + rest, scored_at=len(start))
        return Prompt(size, tokens + start, rest)

    def resolved(self, base: Any) -> Self:
        if not self.template:
            return self
        prompt, letters, _ = read_template(self.template)
        return replace(self, prompt=prompt, letters=letters, template=None)

    def export(self, model: Any, list_size: int | None) -> Export:
        # rank_llm has the model write the "[", and reads A to Z at the next token.
        is_readable = len(self.answer_start) == 1 and self.names is LETTERS
        exported = self._exported(
            "It reads a query and passages under letters. A passage's score is the logit of its "
            "letter where the answer starts (FIRST).",
            "first.py.jinja",
            list_size,
            ", `use_logits=True`" if is_readable else None,
        )
        is_misread = exported.files and not self._writes_bracket(model)
        return exported._replace(warning=BRACKET_WARNING if is_misread else None)

    def _writes_bracket(self, model: Any) -> bool:
        import torch

        *before, bracket = self.encode(_TRIAL).tokens
        with torch.inference_mode():
            return bool(model(torch.tensor([before])).logits[0, -1].argmax() == bracket)

    def _answer(self, order: Sequence[int]) -> Tokens:
        if not order:
            return ()
        rest = "".join(f"] > [{self.readout[index]}" for index in order[1:]) + "]"
        return self.tokens[order[0]], *self.builder.encoder.markup(rest)

    @cached_property
    def _letter_tokens(self) -> tuple[Tokens, list[int]]:
        """The tokens that every answer starts with, and the one that follows for each letter.

        Some tokenizers split `[A` and some merge it. Where that differs from letter to letter, we
        split them all.
        """
        encoder = self.builder.encoder
        in_context = [encoder.markup(f"[{letter}]") for letter in self.readout]
        split = [encoder.markup("[") + encoder.markup(letter) for letter in self.readout]
        for answers in (in_context, split):
            columns = list(zip(*answers, strict=False))
            shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
            tokens = [token for answer in answers for token in answer[shared : shared + 1]]
            spelled = [str(encoder.tokenizer.decode([token])).strip(" [") for token in tokens]
            if spelled == list(self.readout):
                return answers[0][:shared], tokens
        letters = "A to Z" if self.names is LETTERS else self.readout
        raise InputError(
            f"scorer=first needs a tokenizer with one token for each of the letters {letters}"
        )
