"""nDCG@10 on the original and on shuffled order, ranked as `evaluate.py` would."""

from pathlib import Path
from typing import NamedTuple

from lightning_rerank.data.augmentation import reorder
from lightning_rerank.data.lists import Run
from lightning_rerank.data.splits import Split
from lightning_rerank.data.trec import write_run
from lightning_rerank.distributed.reranking import rerank_together
from lightning_rerank.distributed.world import World
from lightning_rerank.evaluation.caveats import find_caveats
from lightning_rerank.evaluation.metrics import (
    PerQuery,
    first_stage_run,
    judgements,
    means,
    measure_per_query,
)
from lightning_rerank.evaluation.names import (
    FIRST_STAGE,
    MEASURE,
    RERANKED,
    SHUFFLED,
    VALIDATION_RUN_FILE,
)
from lightning_rerank.evaluation.per_query import write_per_query
from lightning_rerank.ranking.method import Method
from lightning_rerank.scorers.scorer import Scorer


class Outcome(NamedTuple):
    run: Run
    """From the original order."""
    per_query: dict[str, PerQuery]

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        return {system: means(values) for system, values in self.per_query.items()}

    def write(self, folder: Path) -> None:
        write_run(folder / VALIDATION_RUN_FILE, self.run)
        write_per_query(folder, self.per_query)


class Validation:
    def __init__(self, split: Split, method: Method, *, depth: int, seed: int) -> None:
        self._lists = split.lists
        self._qrels = judgements(*split)
        self._method = method
        self._depth = depth
        self._seed = seed
        self.caveats = find_caveats(self._lists, self._qrels, [MEASURE])

    def run(self, scorer: Scorer, world: World) -> Outcome:
        lists, method, depth = self._lists, self._method, self._depth
        scorer.backbone.eval()
        with scorer.backbone.frozen():
            original = shuffled = rerank_together(lists, scorer, method, depth, world, "Validating")
            if not method.order_free:
                shown = [reorder(ranking, "shuffled", self._seed, depth) for ranking in lists]
                shuffled = rerank_together(shown, scorer, method, depth, world, "Shuffled")
        scorer.backbone.train()
        runs = {FIRST_STAGE: first_stage_run(lists), RERANKED: original, SHUFFLED: shuffled}
        values = {
            name: measure_per_query(run, self._qrels, [MEASURE]) for name, run in runs.items()
        }
        return Outcome(original, values)
