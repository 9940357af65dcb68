"""Long documents: cutting them into passages, and ranking each by its best."""

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.prompt.tokens import LONGEST_TOKEN, BoundedCache, one_line, text_key
from lightning_rerank.ranking.driver import Ranked
from lightning_rerank.scorers import Scorer

_CACHED_BYTES = 4 * 2**20

Parts = list[tuple[str, str]]
"""Each part's title and text."""


class Documents:
    """The top `depth` of a list. In `passages`, each document's parts stand in its place."""

    def __init__(
        self,
        ranking: RankingList,
        depth: int | None,
        split: Callable[[Candidate], Sequence[Candidate]],
    ) -> None:
        self._length = len(ranking)
        self._parts = [split(document) for document in ranking.candidates[:depth]]
        self._owners = [index for index, parts in enumerate(self._parts) for _ in parts]
        self.passages = replace(ranking, candidates=tuple(chain.from_iterable(self._parts)))

    def passages_to_settle(self, documents: int) -> int:
        """How many of the best passages are sure to come from that many documents."""
        return sum(sorted(map(len, self._parts), reverse=True)[: documents - 1]) + 1

    def by_best_passage(self, ranked: Ranked) -> Ranked:
        best: dict[int, int] = {}
        for rank, passage in enumerate(ranked.order):
            best.setdefault(self._owners[passage], rank)
        scores = [ranked.scores[rank] for rank in best.values()] if ranked.from_model else []
        latest = {index: ranked.model_scores[ranked.order[rank]] for index, rank in best.items()}
        return Ranked.from_top(list(best), scores, latest, self._length)


class Splitter:
    """Cuts between words where it can, and reads little past the last of `max_passages`."""

    def __init__(self, scorer: Scorer, max_passages: int) -> None:
        self._scorer = scorer
        self._limit = scorer.builder.max_passage_tokens
        self._max_passages = max_passages
        self._cached: BoundedCache[Parts] = BoundedCache(_CACHED_BYTES, _size_of)

    def __call__(self, document: Candidate) -> list[Candidate]:
        title = one_line(document.title, self._limit)
        text = one_line(document.text, self._limit * self._max_passages)
        if (parts := self._cached.get(key := text_key(text, title))) is None:
            self._cached.add(key, parts := self._split(title, text))
        if not parts:
            return [document]
        # Documents may share a passage, and their own tiebreak then decides.
        docid = f"{document.docid}#{document.tiebreak[0].hex()}"
        return [replace(document, docid=docid, title=title, text=text) for title, text in parts]

    def _split(self, title: str, text: str) -> Parts:
        """Nothing, if there is no need to split."""
        if not text or self._has_room(title, text):
            return []
        title = _cut(title, self._reach(title, self._limit // 2))
        return [(title, part) for part in islice(self._parts(title, text), self._max_passages)]

    def _parts(self, title: str, text: str) -> Iterator[str]:
        while text:
            part = self._first_part(title, text[: self._limit * LONGEST_TOKEN]) or text[0]
            yield part
            text = text[len(part) :].lstrip()

    def _first_part(self, title: str, text: str) -> str:
        """Guesses from the plain tokens, and backs off until the scorer agrees."""
        passage = Candidate("", text, title).passage
        part = _cut(text, self._reach(passage, self._limit - 1) - (len(passage) - len(text)))
        while part and not self._has_room(title, part):
            part = _cut(part, len(part) * 31 // 32)
        return part

    def _reach(self, text: str, tokens: int) -> int:
        """About how many characters the first tokens hold."""
        encoder = self._scorer.builder.encoder
        return encoder.count_characters(encoder.text(text, " ", tokens))

    def _has_room(self, title: str, text: str) -> bool:
        """Scorers spell a passage in their own ways. One that reads a further word cut nothing."""
        as_is, longer = (
            self._scorer.encode(RankingList("", "", (Candidate("", each, title),), origin="A part"))
            for each in (text, f"{text} a")
        )
        return as_is != longer


def _size_of(parts: Parts) -> int:
    return sys.getsizeof(parts) + sum(sys.getsizeof(x) for part in parts for x in (part, *part))


def _cut(text: str, length: int) -> str:
    """At most `length` characters, up to a space unless that would lose over half of them."""
    length = max(length, 0)
    space = text.rfind(" ", length // 2, length + 1) if length < len(text) else -1
    return text[: space if space > 0 else length]
