"""The set scorer's prompt: the query once, then each passage as a block with no letter."""

from collections.abc import Iterable, Sequence

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.prompt.template import Template
from lightning_rerank.settings.scorer import SetSettings

_SHORTER = "data.max_passage_tokens"


class SetLayout:
    def __init__(self, template: Template, settings: SetSettings) -> None:
        self.template = template
        self._linked = settings.linked
        yes, no = (template.encoder.markup(word) for word in (" yes", " no"))
        if len(yes) != 1 or len(no) != 1:
            raise InputError(
                'scorer=set needs a tokenizer with one token each for " yes" and " no"'
            )
        self.readout = [*yes, *no]

    def encode(self, ranking: RankingList, *, with_answer: bool = False) -> Prompt:
        prompt = self._assemble(ranking, self._passages(ranking))
        self.template.require_fit(ranking, prompt.reach, lower=_SHORTER)
        return prompt

    def check(self, lists: Iterable[RankingList], width: int, *, with_answer: bool = False) -> None:
        for ranking in lists:  # Blocks share their positions, so only the longest counts.
            self.template.check_longest(ranking, 1, self._passages, self._assemble, lower=_SHORTER)

    def room(self, ranking: RankingList, width: int, length: int) -> int:
        return length - self._assemble(ranking, [()]).reach

    def _passages(self, ranking: RankingList) -> list[Tokens]:
        passages = [candidate.passage for candidate in ranking.candidates]
        return self.template.encoder.texts(passages, " ", self.template.max_passage_tokens)

    def _assemble(self, ranking: RankingList, passages: Sequence[Tokens]) -> Prompt:
        header, footer = self.template.surround(ranking, len(ranking))
        blocks = [tokens + footer for tokens in passages]
        return Prompt(len(blocks), header, blocks=blocks, linked=self._linked)
