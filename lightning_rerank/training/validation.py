"""nDCG@10 on the original and on shuffled order, ranked as `evaluate.py` would."""

from collections.abc import Sequence

from lightning_rerank.data.augmentation import reorder
from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.data.splits import Split
from lightning_rerank.evaluation.metrics import first_stage_run, judgements, measure
from lightning_rerank.ranking.driver import ScoreLists, as_run, rerank
from lightning_rerank.ranking.schedules import Schedule
from lightning_rerank.settings.base import Order

MEASURE = "nDCG@10"
SHUFFLED = f"{MEASURE}_shuffled"


class Validation:
    def __init__(
        self, split: Split, schedule: Schedule, *, depth: int, seed: int, order_free: bool
    ) -> None:
        """With `order_free`, a shuffle gives the very same run, which is not computed again."""
        self._order_free = order_free
        self._qrels = judgements(*split)
        self._schedule = schedule
        self._depth = depth
        self._seed = seed
        self.first_stage = self._measure(first_stage_run(split.lists))
        self.runs: dict[Order, Run] = {}
        self.metrics: dict[str, float] = {}

    def reset(self) -> None:
        self.runs = {"original": {}, "shuffled": {}}

    def add(self, lists: Sequence[RankingList], score: ScoreLists) -> None:
        for order, run in self.runs.items():
            if order == "shuffled" and self._order_free:
                run |= {ranking.qid: self.runs["original"][ranking.qid] for ranking in lists}
                continue
            shown = [reorder(ranking, order, self._seed, self._depth) for ranking in lists]
            run |= as_run(shown, rerank(shown, score, self._schedule, self._depth))

    def finish(self) -> dict[str, float]:
        self.metrics = {
            MEASURE: self._measure(self.runs["original"]),
            SHUFFLED: self._measure(self.runs["shuffled"]),
        }
        return self.metrics

    def _measure(self, run: Run) -> float:
        return measure(run, self._qrels, [MEASURE])[MEASURE]
