"""What the models made of one test set, before it is scored."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.evaluation.audit.plan import Plan
from lightning_rerank.ranking.driver import Ranked

if TYPE_CHECKING:  # Scoring an existing run needs no torch.
    from lightning_rerank.ranking.reranker import TokenScore


class Cost(Struct, frozen=True, omit_defaults=True):
    prompts: int
    passes: int
    """Forward passes, which prompts share where they fit."""
    tokens: int
    seconds: float
    """Summed over the devices, without loading the model."""
    replies: int = 0
    repairs: int = 0

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))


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
