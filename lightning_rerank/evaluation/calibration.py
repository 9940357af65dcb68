"""How the attention scorer would rank under each calibration."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lightning_rerank.data.lists import RankingList
from lightning_rerank.ranking.driver import ScoreLists
from lightning_rerank.ranking.ranked import Ranked, canonical_order
from lightning_rerank.settings.scorer import FOOTPRINT, LAMBDAS, UNCALIBRATED, interpolated

if TYPE_CHECKING:  # Drawing a plot needs no torch.
    from lightning_rerank.scorers.reading import Reading

NO_CALIBRATION, FOOTPRINT_ALONE = "no calibration", "footprint alone"
CALIBRATIONS = {
    NO_CALIBRATION: UNCALIBRATED,
    **{f"λ = {lambda_:g}": interpolated(lambda_) for lambda_ in LAMBDAS},
    FOOTPRINT_ALONE: FOOTPRINT,
}


class Calibrations:
    """Reranks each list's top `width`, in one prompt.

    Each calibration would lead a schedule to other prompts, and multiply the cost. This takes one
    for each list, or none if the evaluation has shown it already.
    """

    def __init__(self, lists: Sequence[RankingList], width: int) -> None:
        self.width = width
        self._wanted = {ranking.top(width) for ranking in lists}
        self._scores: dict[RankingList, list[list[float]]] = {}

    def observe(self, ranking: RankingList, reading: "Reading") -> None:
        if ranking in self._wanted:
            self._scores[ranking] = [reading.scores(mix).tolist() for mix in CALIBRATIONS.values()]

    def unseen(self, lists: Sequence[RankingList]) -> list[RankingList]:
        return [top for each in lists if (top := each.top(self.width)) and top not in self._scores]

    def rank(self, lists: Sequence[RankingList], score: ScoreLists) -> list[list[Ranked]]:
        """For each list, a ranking under each calibration. `score` must be observed."""
        score(self.unseen(lists))
        return [list(self._rankings(each)) for each in lists]

    def _rankings(self, ranking: RankingList) -> Iterator[Ranked]:
        top = ranking.top(self.width)
        indices = canonical_order(top)
        for scores in self._scores[top] if top else [[]] * len(CALIBRATIONS):
            order = sorted(indices, key=scores.__getitem__, reverse=True)
            yield Ranked.from_top(order, [], {}, len(ranking))
