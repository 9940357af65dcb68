"""The first stage: BM25 over a corpus in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count

import numpy as np

from lightning_rerank.data.lists import Candidate
from lightning_rerank.data.words import search_terms
from lightning_rerank.errors import InputError

Found = tuple[Candidate, float]
"""A passage of the corpus, and its score."""


class Bm25:
    """Lucene's formula on a text's `terms`, less English stop words, with no stemming."""

    def __init__(
        self, corpus: Iterable[Candidate], terms: Callable[[str], list[str]] = search_terms
    ) -> None:
        import bm25s  # Slow to import.

        # Ties fall to the corpus order, and a corpus made of answers is in the queries' order.
        self._corpus = sorted(corpus, key=lambda candidate: candidate.tiebreak)
        self._terms = terms
        stop_words = frozenset(bm25s.stopwords.STOPWORDS_EN)
        vocabulary: dict[str, int] = defaultdict(count().__next__)
        ids = [
            [vocabulary[term] for term in terms(candidate.passage) if term not in stop_words]
            for candidate in self._corpus
        ]
        if not vocabulary:
            raise InputError("the corpus has no words to index")
        self._index = bm25s.BM25()
        self._index.index(bm25s.tokenization.Tokenized(ids, dict(vocabulary)), show_progress=False)

    def search(self, query: str, depth: int, *, padded: bool = False) -> list[Found]:
        """The best passages, best first. Unless `padded`, each shares a term with the query."""
        scores = self._index.get_scores_from_ids(self._index.get_tokens_ids(self._terms(query)))
        found = np.flatnonzero(scores >= 0 if padded else scores > 0)  # Quickest on booleans.
        if len(found) > depth:
            found = np.flatnonzero(scores >= np.partition(scores[found], -depth)[-depth])
        top = found[np.argsort(-scores[found], kind="stable")[:depth]]
        return list(zip([self._corpus[i] for i in top.tolist()], scores[top].tolist(), strict=True))
