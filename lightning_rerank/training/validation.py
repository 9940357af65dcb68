"""Measures on the original and on shuffled order, ranked as `evaluate` would."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from msgspec import to_builtins

from lightning_rerank.data.augmentation import reorder
from lightning_rerank.data.lists import Qrels, RankingList, Run
from lightning_rerank.data.trec import write_run
from lightning_rerank.distributed.queries import rerank_together
from lightning_rerank.distributed.world import World
from lightning_rerank.evaluation.caveats import Caveat, find_caveats, is_void
from lightning_rerank.evaluation.files import (
    FIRST_STAGE,
    RERANKED,
    SHUFFLED,
    START,
    VALIDATION_RUN_FILE,
    write_per_query,
)
from lightning_rerank.evaluation.metrics import (
    PerQuery,
    first_stage_run,
    judgements,
    means,
    measure_per_query,
)
from lightning_rerank.ranking.method import Method
from lightning_rerank.scorers import Scorer

_SUFFIXES = {RERANKED: "", SHUFFLED: "_shuffled", FIRST_STAGE: "_first_stage"}


@dataclass
class Validation:
    """Every rank must `add` the same lists. It shares them out, and all get the same results."""

    scorer: Scorer
    method: Method
    world: World
    qrels: Qrels | None
    measures: Sequence[str]
    depth: int
    seed: int
    shows_progress: bool = True
    lists: list[RankingList] = field(default_factory=list)
    runs: dict[str, Run] = field(default_factory=lambda: {RERANKED: {}, SHUFFLED: {}})

    @classmethod
    def of(cls, learner: Any, trainer: Any, split: str) -> Self:
        """A Trainer has its own progress bar, which says nothing within a batch."""
        lists, qrels = getattr(trainer.datamodule, split)
        is_one_batch = len(lists) <= trainer.datamodule.eval_batch_size
        ranking = learner.scorer, learner.method, learner.world
        return cls(*ranking, qrels, learner.measures, learner.depth, learner.seed, is_one_batch)

    def rerank(self, lists: Sequence[RankingList]) -> Run:
        return self._rerank(lists)[0]

    def add(self, lists: Sequence[RankingList]) -> None:
        orders = [lists]
        if not self.method.order_free:
            orders.append([reorder(each, "shuffled", self.seed, self.depth) for each in lists])
        runs = self._rerank(*orders)
        self.lists += lists
        self.runs[RERANKED] |= runs[0]
        self.runs[SHUFFLED] |= runs[-1]

    @cached_property
    def per_query(self) -> dict[str, PerQuery]:
        runs = {FIRST_STAGE: first_stage_run(self.lists)} | self.runs
        return {
            name: measure_per_query(run, self._judged, self.measures) for name, run in runs.items()
        }

    @cached_property
    def caveats(self) -> list[Caveat]:
        return find_caveats(self.lists, self._judged, self.measures)

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        return {system: means(values) for system, values in self.per_query.items()}

    def logged(self, prefix: str) -> dict[str, float]:
        for caveat in self.caveats if self.world.is_first else ():  # A logger takes only numbers.
            warnings.warn(str(caveat), stacklevel=1)
        return {
            f"{prefix}/{measure}{suffix}": value
            for system, suffix in _SUFFIXES.items()
            for measure, value in self.metrics[system].items()
        }

    def write(self, folder: Path) -> None:
        write_run(folder / VALIDATION_RUN_FILE, self.runs[RERANKED])
        write_per_query(folder, self.per_query)

    @cached_property
    def _judged(self) -> Qrels:
        return judgements(self.lists, self.qrels)

    def _rerank(self, *orders: Sequence[RankingList]) -> list[Run]:
        backbone, name = self.scorer.backbone, "Validating" if self.shows_progress else None
        with backbone.hardware.full_precision(), backbone.frozen():
            ranking = self.scorer, self.method, self.depth, self.world, name
            return [rerank_together(lists, *ranking) for lists in orders]


def validate_now(trainer: Any) -> None:
    """Runs a fitting Trainer's validation loop out of turn, as Lightning runs its sanity check."""
    loop, stage = trainer.fit_loop.epoch_loop.val_loop, trainer.state.stage
    trainer.validating, loop.restarting = True, False
    loop.run()
    # Told that it has run, a loop that resumes at an epoch's end would skip all later epochs.
    trainer.state.stage, loop._has_run = stage, False


def with_verdict(
    metrics: dict[str, Any], caveats: Sequence[Caveat], measure: str
) -> dict[str, Any]:
    """A run's `metrics.json`. It has a `verdict` only if the run fell short."""
    shortfalls = []
    if not is_void(caveats, measure):
        best, start = (
            sum(each[system][measure] for system in (RERANKED, SHUFFLED)) if each else None
            for each in (metrics, metrics.get(START))
        )
        if best is not None and start is not None and best <= start:
            kept = ", so model/ holds the starting model" * (metrics["best_step"] == 0)
            shortfalls.append(f"Training did not beat its start on validation{kept}.")
        is_behind = metrics[RERANKED][measure] <= metrics[FIRST_STAGE][measure]
        if is_behind and not is_void(caveats, FIRST_STAGE):
            shortfalls.append("The model does not beat the first stage on validation.")
    notes = {"verdict": " ".join(shortfalls), "caveats": to_builtins(caveats)}
    return metrics | {key: value for key, value in notes.items() if value}
