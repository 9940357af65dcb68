"""A passage as pieces of text, each with its share of the passage's score."""

from itertools import islice
from typing import NamedTuple

from torch import Tensor

from lightning_rerank.prompt.prompt import Tokens
from lightning_rerank.prompt.tokens import TextEncoder


class TokenScore(NamedTuple):
    text: str
    score: float


def token_scores(passage: Tokens, scores: Tensor, encoder: TextEncoder) -> list[TokenScore]:
    """Tokens that spell one character between them are joined."""
    values = iter(scores.tolist())
    return [TokenScore(text, sum(islice(values, count))) for text, count in encoder.spell(passage)]
