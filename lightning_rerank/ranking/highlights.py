"""The token scores that a ranking rested on."""

from collections import defaultdict
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.prompt.prompt import Tokens
from lightning_rerank.ranking.method import Method
from lightning_rerank.scorers import Scorer

if TYPE_CHECKING:
    from torch import Tensor


class TokenScore(NamedTuple):
    text: str
    score: float


class Highlights:
    """Observes a scorer, and keeps each passage's token scores from the last prompt it stood in."""

    def __init__(self, scorer: Scorer, method: Method) -> None:
        if not scorer.explains:
            raise InputError(
                "Only a scorer that explains itself, such as the attention scorer, has token scores"
            )
        self._scorer = scorer
        self._method = method
        self._latest: dict[str, dict[Candidate, tuple[Tokens, Tensor]]] = defaultdict(dict)

    def observe(self, ranking: RankingList, reading: Any) -> None:
        scored = self._scorer.explain(reading)
        self._latest[ranking.qid].update(zip(ranking.candidates, scored, strict=True))

    def of(self, qid: str, document: Candidate) -> tuple[TokenScore, ...]:
        """A long document's parts follow one another. One that was not ranked has none."""
        latest = self._latest[qid]
        parts = [
            self._spelled(*latest[part]) if part in latest else []
            for part in self._method.split(document)
        ]
        return tuple(each for part in parts for each in (TokenScore(" ", 0.0), *part))[1:]

    def _spelled(self, passage: Tokens, scores: "Tensor") -> list[TokenScore]:
        """Tokens that spell one character between them are joined."""
        values, pieces = iter(scores.tolist()), self._scorer.builder.encoder.spell(passage)
        return [TokenScore(text, sum(islice(values, count))) for text, count in pieces]
