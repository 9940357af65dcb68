"""The prompt of RankGPT and RankZephyr, whose answer is the whole order: `[3] > [1] > [2]`."""

from collections.abc import Iterator, Sequence

from lightning_rerank.prompt.listing import Listing
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.prompt.reply import Reply, read_reply
from lightning_rerank.prompt.template import Template
from lightning_rerank.settings.scorer import GenerateSettings

SPARE_TOKENS = 8  # For the end of the turn, and a slip or two.
_DISTINCT_NAMES = 100  # Later numbers are as good as made of the tokens of these.


class GenerateLayout(Listing):
    def __init__(self, template: Template, settings: GenerateSettings) -> None:
        super().__init__(template, settings)
        tokenizer = self._encoder.tokenizer
        self._end = () if tokenizer.eos_token_id is None else (tokenizer.eos_token_id,)
        self.stops = {key for key, each in tokenizer.added_tokens_decoder.items() if each.special}
        indices = range(min(len(self.identifiers.names), _DISTINCT_NAMES))
        mentions = (self._mention(index, first) for index in indices for first in (True, False))
        self.readout = sorted({token for mention in mentions for token in mention})

    def read(self, written: Tokens, size: int) -> Reply:
        text = str(self._encoder.tokenizer.decode(list(written)))
        return read_reply(text, size, self.identifiers)

    def _prompt(self, size: int, tokens: Tokens, grades: Sequence[Sequence[int]] | None) -> Prompt:
        if grades is None:
            length = sum(len(self._mention(index, index == 0)) for index in range(size))
            return Prompt(size, tokens, to_write=length + SPARE_TOKENS)
        if len(grades) < 2:
            return Prompt(size, tokens)
        choices = [*self._choices(grades), *([self._end] if self._end else [])]
        return Prompt(size, tokens, tuple(each[0] for each in choices), choices=choices)

    def _choices(self, grades: Sequence[Sequence[int]]) -> Iterator[Tokens]:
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
        return self._encoder.markup(f"{'' if first else ' > '}[{self.identifiers.names[index]}]")
