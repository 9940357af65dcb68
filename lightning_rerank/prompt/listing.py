"""What FIRST and generation share: one sequence, with the passages under identifiers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, chain

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.prompt.identifiers import identifiers_of
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.prompt.template import Template
from lightning_rerank.settings.scorer import ListingSettings

_FEWER_PASSAGES = "the passages in one prompt (data.list_size, schedule.window)"
_SHORTER = f"data.max_passage_tokens or {_FEWER_PASSAGES}"


class Listing(ABC):
    readout: list[int]

    def __init__(self, template: Template, settings: ListingSettings) -> None:
        self.template = template
        self.identifiers = identifiers_of(settings)
        self._encoder = template.encoder
        self._identifier_first = settings.letters == "before"

    @abstractmethod
    def _prompt(self, size: int, tokens: Tokens, grades: Sequence[Sequence[int]] | None) -> Prompt:
        """`grades` holds the candidates of each label, best first, if an answer is wanted."""

    def encode(self, ranking: RankingList, *, with_answer: bool = False) -> Prompt:
        grades = _grades(ranking) if with_answer else None
        prompt = self._assemble(ranking, self._passages(ranking), grades)
        self.template.require_fit(ranking, prompt.reach, lower=_SHORTER)
        return prompt

    def check(self, lists: Iterable[RankingList], width: int, *, with_answer: bool = False) -> None:
        for ranking in lists:
            size = min(width, len(ranking))
            grades = [[index] for index in range(size)] if with_answer else None
            assemble = partial(self._assemble, grades=grades)
            self.template.check_longest(ranking, size, self._passages, assemble, lower=_SHORTER)

    def room(self, ranking: RankingList, width: int, length: int) -> int:
        size = min(width, len(self.identifiers.names))
        answers = None, [[index] for index in range(size)]
        bare = max(self._assemble(ranking, [()] * size, grades).reach for grades in answers)
        return (length - bare) // size

    def line_ends(self, ranking: RankingList) -> list[int]:
        """Where in the prompt each candidate's line has its last token."""
        lengths = map(len, self._pieces(ranking, self._passages(ranking)))
        return [end - 1 for end in accumulate(lengths)][1:-1]

    def _passages(self, ranking: RankingList) -> list[Tokens]:
        space = " " if self._identifier_first else ""
        passages = [self.identifiers.escape(candidate.passage) for candidate in ranking.candidates]
        return self._encoder.texts(passages, space, self.template.max_passage_tokens)

    def _assemble(
        self,
        ranking: RankingList,
        passages: Sequence[Tokens],
        grades: Sequence[Sequence[int]] | None,
    ) -> Prompt:
        return self._prompt(len(passages), tuple(chain(*self._pieces(ranking, passages))), grades)

    def _pieces(self, ranking: RankingList, passages: Sequence[Tokens]) -> list[Tokens]:
        """The header, a line for each passage, and the footer."""
        names = self.identifiers.names
        if len(passages) > len(names):
            raise InputError(
                f"{ranking.origin}: there are {len(names)} {self.identifiers.kind}, too few for "
                f"{len(passages)} passages. Lower {_FEWER_PASSAGES}."
            )
        markup = self._encoder.markup
        header, footer = self.template.surround(ranking, len(passages), self.identifiers.escape)
        named = zip(names, passages, strict=False)
        if self._identifier_first:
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
