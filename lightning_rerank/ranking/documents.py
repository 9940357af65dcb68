"""Long documents, ranked as several passages and placed by their best one."""

from collections.abc import Callable, Sequence
from itertools import chain

from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.ranking.ranked import Ranked


class Documents:
    """The top `depth` of a list. In `passages`, each document's parts stand in its place."""

    def __init__(
        self,
        ranking: RankingList,
        depth: int | None,
        split: Callable[[Candidate], Sequence[Candidate]],
    ) -> None:
        self._length = len(ranking)
        self._parts = [split(document) for document in ranking.candidates[:depth]]
        self._owners = [index for index, parts in enumerate(self._parts) for _ in parts]
        self.passages = replace(ranking, candidates=tuple(chain.from_iterable(self._parts)))

    def passages_to_settle(self, documents: int) -> int:
        """How many of the best passages are sure to come from that many documents."""
        return sum(sorted(map(len, self._parts), reverse=True)[: documents - 1]) + 1

    def by_best_passage(self, ranked: Ranked) -> Ranked:
        best: dict[int, int] = {}
        for rank, passage in enumerate(ranked.order):
            best.setdefault(self._owners[passage], rank)
        scores = [ranked.scores[rank] for rank in best.values()] if ranked.from_model else []
        latest = {index: ranked.model_scores[ranked.order[rank]] for index, rank in best.items()}
        return Ranked.from_top(list(best), scores, latest, self._length)
