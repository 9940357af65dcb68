"""The first stage: BM25 over a corpus in memory."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from lightning_rerank.data.lists import Candidate
from lightning_rerank.errors import InputError

Found = tuple[Candidate, float]
"""A passage of the corpus, and its score."""


class Bm25:
    """Lucene's formula on lower-cased words, less English stop words, with no stemming."""

    def __init__(self, corpus: Iterable[Candidate]) -> None:
        import bm25s  # Slow to import.

        # Ties fall to the corpus order, and a corpus made of answers is in the queries' order.
        self._corpus = sorted(corpus, key=lambda candidate: candidate.tiebreak)
        self._tokenize = partial(bm25s.tokenize, stopwords="en", show_progress=False)
        terms = self._tokenize(candidate.passage for candidate in self._corpus)
        if not any(terms.ids):
            raise InputError("the corpus has no words to index")
        self._index = bm25s.BM25()
        self._index.index(terms, show_progress=False)

    def search(self, query: str, depth: int) -> list[Found]:
        """The best passages that share a word with the query, best first."""
        [words] = self._tokenize(query, return_ids=False)
        scores = self._index.get_scores_from_ids(self._index.get_tokens_ids(words))
        found = np.flatnonzero(scores > 0)  # Far quicker on booleans than on floats.
        if len(found) > depth:
            found = np.flatnonzero(scores >= np.partition(scores[found], -depth)[-depth])
        top = found[np.argsort(-scores[found], kind="stable")[:depth]]
        return list(zip([self._corpus[i] for i in top.tolist()], scores[top].tolist(), strict=True))
