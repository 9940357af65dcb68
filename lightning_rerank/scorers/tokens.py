"""A passage as pieces of text, each with its share of the passage's score."""

from itertools import islice
from typing import NamedTuple

from lightning_rerank.prompt.attention import AttentionLayout
from lightning_rerank.scorers.reading import Reading


class TokenScore(NamedTuple):
    text: str
    score: float


def token_scores(reading: Reading, layout: AttentionLayout) -> list[tuple[TokenScore, ...]]:
    """For each passage. Tokens that spell one character between them are joined."""
    scores = iter(reading.token_scores(layout.settings.mix).tolist())
    return [
        tuple(
            TokenScore(text, sum(islice(scores, count)))
            for text, count in layout.template.encoder.spell(passage)
        )
        for passage in reading.passages
    ]
