"""The attention scorer's prompt: the passages once, then an ending for each pass."""

from collections.abc import Iterable, Sequence
from copy import copy
from itertools import accumulate, chain
from typing import Self

from lightning_rerank.data.lists import RankingList
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.prompt.template import Template
from lightning_rerank.settings.scorer import AttentionSettings

_SHORTER = "data.max_passage_tokens or the passages in one prompt (depth, schedule.window)"


class AttentionLayout:
    """The passes are: query and instruction, null query and instruction, null query alone."""

    def __init__(self, template: Template, settings: AttentionSettings) -> None:
        self.template = template
        self.settings = settings
        self.readout: list[int] = []
        self._wanted = [weight != 0 for weight in settings.mix]
        self._newline = template.encoder.markup("\n")

    def with_every_pass(self) -> Self:
        """For comparing calibrations, some of which need a pass that the settings do not."""
        layout = copy(self)
        layout._wanted = [True] * len(self._wanted)
        return layout

    def encode(self, ranking: RankingList, *, with_answer: bool = False) -> Prompt:
        prompt = self._assemble(ranking, self._passages(ranking))
        self.template.require_fit(ranking, prompt.reach, lower=_SHORTER)
        return prompt

    def check(self, lists: Iterable[RankingList], width: int, *, with_answer: bool = False) -> None:
        assemble = self.with_every_pass()._assemble
        for ranking in lists:
            size = min(width, len(ranking))
            self.template.check_longest(ranking, size, self._passages, assemble, lower=_SHORTER)

    def room(self, ranking: RankingList, width: int, length: int) -> int:
        return (length - self.with_every_pass()._assemble(ranking, [()] * width).reach) // width

    def line_ends(self, ranking: RankingList) -> list[int]:
        """Where in the prompt each candidate's line has its last token."""
        return [each.stop + len(self._newline) - 1 for each in self.encode(ranking).passages]

    def _passages(self, ranking: RankingList) -> list[Tokens]:
        passages = [candidate.passage for candidate in ranking.candidates]
        return self.template.encoder.texts(passages, "", self.template.max_passage_tokens)

    def _assemble(self, ranking: RankingList, passages: Sequence[Tokens]) -> Prompt:
        header, _ = self.template.surround(ranking, len(passages))
        lines = [passage + self._newline for passage in passages]
        starts = accumulate(map(len, lines), initial=len(header))
        places = [range(at, at + len(each)) for at, each in zip(starts, passages, strict=False)]

        null = self.settings.null_query
        instruction = ranking.instruction.strip() or self.template.wording.instruction
        passes = (ranking.query.strip() or null, instruction), (null, instruction), (null, "")
        blocks: list[Tokens] = []
        spans: dict[tuple[str, str], Tokens] = {}
        for asked, is_wanted in zip(passes, self._wanted, strict=True):
            if is_wanted and asked not in spans:
                ending, span = self._ending(*asked, size=len(passages))
                spans[asked] = tuple(sum(map(len, blocks)) + place for place in span)
                blocks.append(ending)
        return Prompt(
            len(passages),
            tuple(chain(header, *lines)),
            blocks=blocks,
            passages=places,
            spans=[spans.get(asked, ()) for asked in passes],
        )

    def _ending(self, query: str, instruction: str, size: int) -> tuple[Tokens, list[int]]:
        """The footer as far as the span goes, since nothing later can matter, and the span."""
        read = ("query", "instruction") if self.settings.instruction_in_span else ("query",)
        fields = {"query": query, "instruction": instruction, "num": str(size)}
        pieces = self.template.encoder.pieces(self.template.wording.footer, fields)
        tokens, names = zip(*((t, name) for name, piece in pieces for t in piece), strict=True)
        span = [place for place, name in enumerate(names) if name in read]
        return tokens[: span[-1] + 1], span
