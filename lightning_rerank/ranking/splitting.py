"""Cutting a document into passages that the model reads whole."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate

if TYPE_CHECKING:
    from lightning_rerank.prompt.template import Template

_CACHED_DOCUMENTS = 2**13
_LONGEST_TOKEN = 64  # Characters.
_ESCAPED = str.maketrans("[]", "()")


class Splitter:
    """Cuts between words where it can. Text past the last of `max_passages` is never tokenized."""

    def __init__(self, template: "Template", max_passages: int) -> None:
        self._encoder = template.encoder
        self._limit = template.max_passage_tokens
        self._max_passages = max_passages
        self._split = lru_cache(_CACHED_DOCUMENTS)(self._split_text)

    def __call__(self, document: Candidate) -> list[Candidate]:
        title = self._start(document.title, self._limit + 1)
        parts = self._split(title, self._start(document.text, self._limit * self._max_passages + 1))
        if not parts:
            return [document]
        # Documents may share a passage, and their own tiebreak then decides.
        docid = f"{document.docid}#{document.tiebreak[0].hex()}"
        return [replace(document, docid=docid, title=title, text=text) for title, text in parts]

    def _split_text(self, title: str, text: str) -> list[tuple[str, str]]:
        """Each part's title and text, or nothing if there is no need to split."""
        if not text or self._fits(title, text, self._limit):
            return []
        title = self._longest_fit("", title, self._limit // 2) if title else ""
        return [(title, part) for part in islice(self._parts(title, text), self._max_passages)]

    def _parts(self, title: str, text: str) -> Iterator[str]:
        while text:
            part = self._longest_fit(title, text, self._limit) or text[0]
            yield part
            text = text[len(part) :].lstrip()

    def _longest_fit(self, title: str, text: str, limit: int) -> str:
        """Guesses from the tokens that would be kept, and backs off until the guess holds."""
        passage = Candidate("", text, title).passage
        kept = self._encoder.tokenizer.decode(self._encoder.text(passage, " ", limit))
        end = len(str(kept).strip()) - (len(passage) - len(text))
        while end > 0:
            if end < len(text) and (space := text.rfind(" ", end // 2, end + 1)) > 0:
                end = space
            if self._fits(title, text[:end], limit):
                return text[:end]
            end = min(end, len(text)) - 1
        return ""

    def _fits(self, title: str, text: str, limit: int) -> bool:
        """A layout may put a space before a passage, and turn its brackets into parentheses."""
        passage = Candidate("", text, title).passage
        return all(
            len(self._encoder.text(spelling, space, limit + 1)) <= limit
            for spelling in {passage, passage.translate(_ESCAPED)}
            for space in (" ", "")
        )

    @staticmethod
    def _start(text: str, tokens: int) -> str:
        """On one line, and cut to what that many tokens could hold."""
        return " ".join(text.split(maxsplit=tokens)[:tokens])[: tokens * _LONGEST_TOKEN]
