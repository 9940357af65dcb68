"""The set scorer's prompt: the query once, then each passage as a block with no letter."""

from collections.abc import Iterable

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.prompt.template import Template
from lightning_rerank.settings.scorer import SetSettings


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
        header, footer = self.template.surround(ranking, len(ranking))
        limit = self.template.max_passage_tokens
        passages = [candidate.passage for candidate in ranking.candidates]
        blocks = [tokens + footer for tokens in self.template.encoder.texts(passages, " ", limit)]
        prompt = Prompt(len(ranking), header, blocks=blocks, linked=self._linked)
        self.template.require_fit(ranking, prompt.reach, lower="data.max_passage_tokens")
        return prompt

    def check(self, lists: Iterable[RankingList], width: int, *, with_answer: bool = False) -> None:
        for ranking in lists:
            header, footer = self.template.surround(ranking, len(ranking))
            if not self.template.fits(len(header) + self.template.max_passage_tokens + len(footer)):
                self.encode(ranking)
