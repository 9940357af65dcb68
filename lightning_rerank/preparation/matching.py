"""What counts as an answer, and when two texts count as the same."""

from collections.abc import Iterator
from itertools import pairwise

from lightning_rerank.data.lists import Candidate
from lightning_rerank.data.words import words

_NEAR_COPY = 0.8


def is_answer(candidate: Candidate) -> bool:
    return (candidate.label or 0) > 0


def normalised(text: str) -> str:
    """The same for texts that differ only in letter case, spacing or punctuation."""
    return " ".join(words(text)) or text


class Repeats:
    """Tells whether a text holds most of an answer's word pairs: a copy, or more around it.

    Both are `normalised`.
    """

    def __init__(self, answer: str) -> None:
        self._words = set(answer.split())
        self._pairs = set(_pairs(answer.split()))

    def __call__(self, text: str) -> bool:
        found, needed = text.split(), _NEAR_COPY * len(self._pairs)
        # Each word that it lacks costs a pair, and words are quicker to count.
        at_most = len(self._pairs) - len(self._words.difference(found))
        return at_most >= needed and len(self._pairs.intersection(_pairs(found))) >= needed


def _pairs(found: list[str]) -> Iterator[tuple[str, str]]:
    return pairwise(["", *found, ""])
