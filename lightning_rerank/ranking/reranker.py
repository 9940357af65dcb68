"""The Python interface to a trained model."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Literal, Self

import torch

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.model.loading import BaseModel
from lightning_rerank.model.saving import Grading
from lightning_rerank.prompt.rank_llm import read_template
from lightning_rerank.ranking.method import Method
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import Scorer, score_lists
from lightning_rerank.settings.base import Precision, parse_settings
from lightning_rerank.settings.schedule import Aggregate, ScheduleSettings, Sort


@dataclass(frozen=True)
class Hit:
    index: int
    """The passage's place in the input."""
    score: float
    """Falls with rank."""
    text: str
    grade: float | None = None
    """The predicted label, from a model trained with `loss=ordinal`."""


class Reranker:
    """Ranks passages for queries. Threads may share one, and then take turns."""

    def __init__(self, scorer: Scorer, method: Method, grading: Grading | None = None) -> None:
        self.scorer = scorer
        self.method = method
        self.grading = grading
        self._lock = Lock()

    @classmethod
    def from_pretrained(
        cls,
        path: str | Path,
        *,
        device: str | torch.device = "auto",
        precision: Precision = "auto",
        schedule: str = "auto",
        window: int = 20,
        step: int | None = None,
        settle: int = 10,
        group: int | None = None,
        sorts: Sequence[Sort] = ("heap", "bubble"),
        shuffles: int = 0,
        aggregate: Aggregate = "kemeny",
        seed: int = 0,
        max_passages: int = 1,
        max_passage_tokens: int | None = None,
        template: str | Path | None = None,
        scorer: Literal["first", "generate"] | None = None,
    ) -> Self:
        """Loads a run's `model` folder, an export, or the hub's name for either.

        A model that was trained elsewhere needs its `scorer`, and rank_llm's `template` file. The
        other options mean what they do for `evaluate.py`.
        """
        options = {
            "name": schedule,
            "window": window,
            "step": step,
            "settle": settle,
            "group": group,
            "sorts": sorts,
            "shuffles": shuffles,
            "aggregate": aggregate,
            "max_passages": max_passages,
        }
        settings = parse_settings(options, ScheduleSettings)
        if max_passage_tokens is not None and max_passage_tokens < 1:
            raise InputError("max_passage_tokens must be at least 1")
        if not isinstance(seed, int) or seed < 0:
            raise InputError(f"seed must be an integer of at least 0, not {seed!r}")
        if template is None and scorer is None:
            blueprint = Blueprint.from_folder(path, max_passage_tokens)
        elif template and scorer in ("first", "generate"):
            wording = read_template(template, scorer)
            blueprint = Blueprint.from_base(BaseModel.find(str(path)), wording, max_passage_tokens)
        else:
            raise InputError('template and scorer go together, and scorer is "first" or "generate"')
        spec = blueprint.spec
        method = Method(settings, spec.scorer, spec.list_size, seed, blueprint.layout)
        return cls(blueprint.for_inference(device, precision), method, spec.grading)

    def rank(
        self,
        query: str,
        passages: Iterable[str],
        *,
        top_k: int | None = None,
        instruction: str = "",
    ) -> list[Hit]:
        """The passages, best first."""
        return self.rank_many([query], [passages], top_k=top_k, instruction=instruction)[0]

    def rank_many(
        self,
        queries: Iterable[str],
        passages: Iterable[Iterable[str]],
        *,
        top_k: int | None = None,
        instruction: str = "",
    ) -> list[list[Hit]]:
        """`rank` for each query and its own passages, batched across the queries."""
        queries, passages = _strings(queries, "queries"), list(passages)
        if len(queries) != len(passages):
            raise InputError(f"{len(queries)} queries came with {len(passages)} lists of passages")
        if top_k is not None and top_k < 0:
            raise InputError("top_k must not be negative")
        lists = [
            RankingList(
                str(number),
                query,
                tuple(Candidate("", text) for text in _strings(texts, "passages")),
                instruction,
                origin=f"Query {number}",
            )
            for number, (query, texts) in enumerate(zip(queries, passages, strict=True))
        ]
        with self._lock:
            results = self.method.rerank(lists, partial(score_lists, self.scorer))
        return [
            [
                Hit(index, score, ranking.candidates[index].text, self._grade(model_scores[index]))
                for index, score in zip(order[:top_k], scores, strict=False)
            ]
            for ranking, (order, scores, model_scores) in zip(lists, results, strict=True)
        ]

    def _grade(self, score: float) -> float | None:
        if self.grading is None:
            return None
        return self.grading.grades[bisect_left(self.grading.thresholds, score)]


def _strings(values: Iterable[str], name: str) -> list[str]:
    if isinstance(values, str):
        raise InputError(f"{name} must be a list of strings, not one string")
    values = list(values)
    for index, value in enumerate(values):
        if not isinstance(value, str):
            raise InputError(f"{name}[{index}] must be a string, not {type(value).__name__}")
    return values
