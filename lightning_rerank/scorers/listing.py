"""What FIRST and generation share: one sequence, with the passages under identifiers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from string import ascii_uppercase
from typing import TYPE_CHECKING, Literal

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.prompt.builder import Wording
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.scorers import rank_llm
from lightning_rerank.scorers.scorer import Export, Scorer

if TYPE_CHECKING:
    from torch import Tensor

Grades = Sequence[Sequence[int]]
"""The candidates of each label, best first."""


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


def asking(request: str) -> Wording:
    return Wording(
        instruction="Rank the passages by how well they answer the query.",
        header="{instruction}\nQuery: {query}\n\n",
        footer=f"\nQuery: {{query}}\n{request}\n",
    )


class Listing(Scorer, kw_only=True):
    letters: Literal["before", "after"] = "after"
    """`passage [A]`, which small models learn far sooner, or the papers' `[A] passage`."""
    template: str | None = None
    """A prompt template file of rank_llm, in place of `letters` and `prompt`."""

    has_answer = True

    @property
    def names(self) -> Identifiers:
        raise NotImplementedError

    def with_ending(self, size: int, tokens: Tokens, grades: Grades | None) -> Prompt:
        """The whole prompt. With `grades`, it has an answer."""
        raise NotImplementedError

    def tokenize(self, ranking: RankingList) -> list[Tokens]:
        texts = (self.names.escape(candidate.passage) for candidate in ranking.candidates)
        return self.builder.passages(texts, " " if self.letters == "before" else "")

    def assemble(
        self, ranking: RankingList, passages: Sequence[Tokens], grades: Grades | None = None
    ) -> Prompt:
        return self.with_ending(
            len(passages), tuple(chain(*self._pieces(ranking, passages))), grades
        )

    def encode(self, ranking: RankingList, *, with_answer: bool = False) -> Prompt:
        grades = _grades(ranking) if with_answer else None
        return self._fitting(ranking, self.assemble(ranking, self.tokenize(ranking), grades))

    def room(self, ranking: RankingList, width: int, length: int) -> int:
        return super().room(ranking, min(width, len(self.names.names)), length)

    def line_ends(self, ranking: RankingList) -> list[int]:
        lengths = map(len, self._pieces(ranking, self.tokenize(ranking)))
        return [end - 1 for end in accumulate(lengths)][1:-1]

    def _exported(
        self, summary: str, usage: str, list_size: int | None, options: str | None
    ) -> Export:
        """`options` are for rank_llm. None says that it would misread the model."""
        trained = f", and the model was trained on up to {list_size} passages in one"
        notes = f"That code ranks one prompt{trained if list_size else ''}."
        # rank_llm always applies a chat template.
        if options is None or not (
            self.prompt.chat and self.builder.encoder.tokenizer.chat_template
        ):
            return Export(summary, usage, notes)
        notes += "\n\n" + rank_llm.instructions(options, list_size, self.names.kind)
        template = rank_llm.as_template(self.prompt, self.letters, self.names.pattern)
        return Export(summary, usage, notes, files={rank_llm.TEMPLATE_FILE: template})

    def _longest(
        self, ranking: RankingList, passages: Sequence[Tokens], with_answer: bool
    ) -> Prompt:
        grades = [[index] for index in range(len(passages))] if with_answer else None
        return self.assemble(ranking, passages, grades)

    def _pieces(self, ranking: RankingList, passages: Sequence[Tokens]) -> list[Tokens]:
        """The header, a line for each passage, and the footer."""
        names = self.names.names
        if len(passages) > len(names):
            raise InputError(
                f"{ranking.origin}: there are {len(names)} {self.names.kind}, too few for "
                f"{len(passages)} passages. Lower the passages in one prompt "
                "(data.list_size, schedule.window)."
            )
        markup = self.builder.encoder.markup
        header, footer = self.builder.surround(ranking, len(passages), self.names.escape)
        named = zip(names, passages, strict=False)
        if self.letters == "before":
            lines = [markup(f"[{name}]") + passage + markup("\n") for name, passage in named]
        else:
            lines = [passage + markup(f" [{name}]\n") for name, passage in named]
        return [header, *lines, footer]


def _grades(ranking: RankingList) -> list[list[int]]:
    """Ties stand in an order that owes nothing to the input's, which would teach position bias."""
    labels = ranking.labels
    indices = sorted(range(len(ranking)), key=lambda index: ranking.candidates[index].tiebreak)
    return [
        [index for index in indices if labels[index] == label]
        for label in sorted(set(labels), reverse=True)
    ]


def answer_loss(logits: "Tensor", prompts: Sequence[Prompt]) -> "Tensor":
    """The mean over each answer's tokens, and then over the prompts. One with no answer adds 0."""
    import torch

    rows: list[int] = []
    targets: list[int] = []
    weights: list[float] = []
    for start, prompt in zip(first_rows(prompts), prompts, strict=True):
        for row, choices in enumerate(prompt.choices or zip(prompt.answer), start):
            rows += [row] * len(choices)
            targets += choices
            weights += [1 / len(choices) / len(prompt.answer) / len(prompts)] * len(choices)
    places = torch.tensor([rows, targets], dtype=torch.long, device=logits.device)
    return -(logits.log_softmax(-1)[places[0], places[1]] * logits.new_tensor(weights)).sum()


def first_rows(prompts: Sequence[Prompt]) -> list[int]:
    """Where each prompt's logits begin. One with no answer is still read at its last token."""
    return [0, *accumulate(len(prompt.answer) or 1 for prompt in prompts[:-1])]
