"""What counts as an answer, and when two texts count as the same."""

import re

from lightning_rerank.data.lists import Candidate

_WORD = re.compile(r"\w+")
_NEAR_COPY = 0.8


def is_answer(candidate: Candidate) -> bool:
    return (candidate.label or 0) > 0


def normalised(text: str) -> str:
    """The same for texts that differ only in letter case, spacing or punctuation."""
    return " ".join(_WORD.findall(text.casefold())) or text


def word_pairs(text: str) -> set[tuple[str, str]]:
    words = normalised(text).split()
    return set(zip(["", *words], [*words, ""], strict=True))


def repeats(passage: set[tuple[str, str]], answer: set[tuple[str, str]]) -> bool:
    """Whether a passage holds most of an answer's word pairs: a copy, or a longer excerpt."""
    return len(passage & answer) >= _NEAR_COPY * len(answer)
