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


def word_pairs(text: str) -> Iterator[tuple[str, str]]:
    """Of a normalised text."""
    return pairwise(["", *text.split(), ""])


def repeats(text: str, answer: set[tuple[str, str]]) -> bool:
    """Whether a normalised text holds most of an answer's word pairs: a copy, or more around it."""
    return len(answer.intersection(word_pairs(text))) >= _NEAR_COPY * len(answer)
