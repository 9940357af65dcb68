"""What the models made of one test set, before it is scored."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.evaluation.audit.plan import Plan
from lightning_rerank.evaluation.cost import Cost
from lightning_rerank.ranking.ranked import Ranked

if TYPE_CHECKING:  # Scoring an existing run needs no torch.
    from lightning_rerank.ranking.highlights import TokenScore


class Reranking(NamedTuple):
    run: Run
    cost: Cost
    lists: list[RankingList]
    """In the order that they were shown in."""
    singles: list[list[Ranked]]
    """With self-consistency, each list's rankings before they were aggregated."""


class AuditRankings(NamedTuple):
    plan: Plan
    rankings: list[list[Ranked]]
    cost: Cost
    states: list[np.ndarray]
    """Of `plan.embedded`, if they will be drawn."""


class AttentionDetails(NamedTuple):
    calibrations: dict[str, Run]
    width: int
    """How many of each list's candidates those runs rerank."""
    in_use: float | None
    """The λ of the scorer itself."""
    highlights: dict[str, dict[str, tuple["TokenScore", ...]]]
    """By qid and docid, for the queries that the report shows."""


@dataclass
class Outcome:
    rerankings: dict[str, Reranking] = field(default_factory=dict)
    """By method. The evaluated one, `reranked`, is first."""
    model: dict[str, Any] = field(default_factory=dict)
    """What changes the scores, and the checkpoint does not imply."""
    audit: AuditRankings | None = None
    attention: AttentionDetails | None = None

    @property
    def run(self) -> Run:
        return next(iter(self.rerankings.values())).run
