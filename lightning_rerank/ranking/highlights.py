"""The token scores that a ranking rested on."""

from collections import defaultdict

from torch import Tensor

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.prompt.attention import AttentionLayout
from lightning_rerank.prompt.layout import Layout
from lightning_rerank.prompt.prompt import Tokens
from lightning_rerank.ranking.method import Method
from lightning_rerank.scorers.reading import Reading
from lightning_rerank.scorers.tokens import TokenScore, token_scores


class Highlights:
    """Observes a scorer, and keeps each passage's token scores from the last prompt it stood in."""

    def __init__(self, layout: Layout, method: Method) -> None:
        if not isinstance(layout, AttentionLayout):
            raise InputError("Only the attention scorer has token scores")
        self._layout = layout
        self._method = method
        self._latest: dict[str, dict[Candidate, tuple[Tokens, Tensor]]] = defaultdict(dict)

    def observe(self, ranking: RankingList, reading: Reading) -> None:
        lengths = list(map(len, reading.passages))
        scores = reading.token_scores(self._layout.settings.mix).split(lengths)
        scored = zip(reading.passages, scores, strict=True)
        self._latest[ranking.qid].update(zip(ranking.candidates, scored, strict=True))

    def of(self, qid: str, document: Candidate) -> tuple[TokenScore, ...]:
        """A long document's parts follow one another. One that was not ranked has none."""
        latest, encoder = self._latest[qid], self._layout.template.encoder
        parts = [
            token_scores(*latest[part], encoder) if part in latest else []
            for part in self._method.split(document)
        ]
        return tuple(each for part in parts for each in (TokenScore(" ", 0.0), *part))[1:]
