"""The Python interface to a trained model."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.model.folder import ModelFolder, has_spec
from lightning_rerank.prompt.prompt import Tokens
from lightning_rerank.ranking.driver import Ranked
from lightning_rerank.ranking.method import Method
from lightning_rerank.ranking.passage_limit import limit_without_data
from lightning_rerank.ranking.protocol import Schedule
from lightning_rerank.scorers import SCORERS, GivenScorer, Scorer
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import score_lists
from lightning_rerank.settings.base import Precision
from lightning_rerank.settings.run import DEFAULTS, ScheduleSettings

Passage = str | Mapping[str, Any]
"""Its text, or a mapping with `text` and an optional `title`, which is read as `title: text`."""


class TokenScore(NamedTuple):
    text: str
    score: float


class Highlights:
    """Observes a scorer, and keeps each passage's token scores from the last prompt it stood in."""

    def __init__(self, scorer: Scorer, method: Method) -> None:
        if not scorer.explains:
            raise InputError(
                "Only a scorer that explains itself, such as the attention scorer, has token scores"
            )
        self._scorer = scorer
        self._method = method
        self._latest: dict[str, dict[Candidate, tuple[Tokens, Tensor]]] = defaultdict(dict)

    def observe(self, ranking: RankingList, reading: Any) -> None:
        scored = self._scorer.explain(reading)
        self._latest[ranking.qid].update(zip(ranking.candidates, scored, strict=True))

    def of(self, qid: str, document: Candidate) -> tuple[TokenScore, ...]:
        """A long document's parts follow one another. One that was not ranked has none."""
        latest = self._latest[qid]
        parts = [
            self._spelled(*latest[part]) if part in latest else []
            for part in self._method.split(document)
        ]
        return tuple(each for part in parts for each in (TokenScore(" ", 0.0), *part))[1:]

    def _spelled(self, passage: Tokens, scores: Tensor) -> list[TokenScore]:
        """Tokens that spell one character between them are joined."""
        values, pieces = iter(scores.tolist()), self._scorer.builder.encoder.spell(passage)
        return [TokenScore(text, sum(islice(values, count))) for text, count in pieces]


@dataclass(frozen=True)
class Hit:
    index: int
    """The passage's place in the input."""
    score: float | None
    """The model's score, which falls with rank. None where the ranking is only an order."""
    text: str
    grade: float | None = None
    """The predicted label, from a model trained with `loss=ordinal`."""
    tokens: tuple[TokenScore, ...] | None = None
    """With `token_scores=True`: the text that the attention scorer read, in scored pieces."""
    title: str = ""


class Reranker:
    """Ranks passages for queries. Threads may share one, and then take turns."""

    def __init__(self, blueprint: Blueprint, scorer: Scorer, method: Method) -> None:
        self.blueprint = blueprint
        self.scorer = scorer
        self.method = method
        self.lock = Lock()

    @classmethod
    def from_pretrained(
        cls,
        path: str | Path,
        *,
        device: str | torch.device = "auto",
        precision: Precision = "auto",
        scorer: GivenScorer | None = None,
        template: str | Path | None = None,
        max_passage_tokens: int | None = None,
        schedule: str | Schedule = DEFAULTS.schedule.name,
        seed: int = DEFAULTS.seed,
        **schedule_keys: Any,
    ) -> Self:
        """Loads a run's `model` folder, an export, or the hub's name for either.

        A model with your own scorer needs its class as `scorer`. One that was trained elsewhere
        needs "first" or "generate", and rank_llm's `template` file. Any causal LM ranks with
        "attention", or with its keys: `{"name": "attention", ...}`. `schedule_keys`, such as
        `window` and `shuffles`, are those of `ScheduleSettings`.
        """
        settings = ScheduleSettings.of(schedule, **schedule_keys)
        if max_passage_tokens is not None and max_passage_tokens < 1:
            raise InputError("max_passage_tokens must be at least 1")
        if not isinstance(seed, int) or seed < 0:
            raise InputError(f"seed must be an integer of at least 0, not {seed!r}")
        blueprint = _find(path, scorer, template).cut_at(max_passage_tokens)
        if not (blueprint.saved or max_passage_tokens):
            blueprint = limit_without_data(blueprint, settings)
        method = Method(settings, blueprint.scorer, blueprint.spec.list_size, seed)
        return cls(blueprint, blueprint.for_inference(device, precision), method)

    def rank(
        self,
        query: str,
        passages: Iterable[Passage],
        *,
        top_k: int | None = None,
        instruction: str = "",
        token_scores: bool = False,
    ) -> list[Hit]:
        """The passages, best first."""
        return self.rank_many(
            [query], [passages], top_k=top_k, instruction=instruction, token_scores=token_scores
        )[0]

    def rank_many(
        self,
        queries: Iterable[str],
        passages: Iterable[Iterable[Passage]],
        *,
        top_k: int | None = None,
        instruction: str | Iterable[str] = "",
        token_scores: bool = False,
    ) -> list[list[Hit]]:
        """`rank` for each query and its own passages, batched. `instruction` may be a list too."""
        queries, passages = _strings(queries, "queries"), list(passages)
        if len(queries) != len(passages):
            raise InputError(f"{len(queries)} queries came with {len(passages)} lists of passages")
        own = [instruction] * len(queries) if isinstance(instruction, str) else instruction
        if len(instructions := _strings(own, "instruction")) != len(queries):
            raise InputError(f"{len(queries)} queries came with {len(instructions)} instructions")
        if top_k is not None and top_k < 0:
            raise InputError("top_k must not be negative")
        lists = [
            RankingList(str(n), query, _candidates(texts), instructions[n], origin=f"Query {n}")
            for n, (query, texts) in enumerate(zip(queries, passages, strict=True))
        ]
        highlights = Highlights(self.scorer, self.method) if token_scores else None
        observe = highlights.observe if highlights else None
        with self.lock:
            results = self.method.rerank(lists, partial(score_lists, self.scorer, observe=observe))
            return [
                list(islice(self._hits(ranking, ranked, highlights), top_k))
                for ranking, ranked in zip(lists, results, strict=True)
            ]

    def _hits(
        self, ranking: RankingList, ranked: Ranked, highlights: Highlights | None
    ) -> Iterator[Hit]:
        for index, score in zip(ranked.order, ranked.scores, strict=True):
            candidate = ranking.candidates[index]
            tokens = highlights.of(ranking.qid, candidate) if highlights else None
            yield Hit(
                index,
                score if ranked.from_model else None,
                candidate.text,
                self._grade(ranked.model_scores.get(index)),
                tokens,
                candidate.title,
            )

    def _grade(self, score: float | None) -> float | None:
        if (grading := self.blueprint.spec.grading) is None or score is None:
            return None
        return grading.grades[bisect_left(grading.thresholds, score)]


def _find(path: str | Path, given: GivenScorer | None, template: str | Path | None) -> Blueprint:
    if given is None and not template:
        return Blueprint.from_folder(path)
    if isinstance(given, str | Mapping) or template:
        keys = {"name": given} if isinstance(given, str | None) else dict(given)  # type: ignore[arg-type]
        usual = SCORERS.get(str(keys.setdefault("name", "attention")))
        # A model from elsewhere would rank badly, in silence, under our own wording.
        if not usual or usual.trainable != bool(template):
            raise InputError('scorer is "attention", or else "first" or "generate" with a template')
        given = keys | ({"template": str(template)} if template else {})
        if not template and has_spec(path) and not ModelFolder.find(path).spec.has_weights:
            raise InputError(f"{path} has its own scorer: drop scorer=")
    return Blueprint.find(path, given)


def _candidates(passages: Iterable[Passage]) -> tuple[Candidate, ...]:
    """Their ids tell equal texts apart, and keep them in input order."""
    if isinstance(passages, Mapping):
        raise InputError("passages must be a list, not one mapping")
    return tuple(
        Candidate(f"{index:09}", *_text_and_title(passage, f"passages[{index}]"))
        for index, passage in enumerate(_listed(passages, "passages"))
    )


def _text_and_title(passage: Passage, name: str) -> tuple[str, str]:
    if not isinstance(passage, Mapping):
        return _string(passage, name), ""
    if "text" not in passage:
        raise InputError(f'{name} needs a "text", and may have a "title"')
    title = "" if passage.get("title") is None else passage["title"]
    return _string(passage["text"], f'{name}["text"]'), _string(title, f'{name}["title"]')


def _strings(values: Iterable[str], name: str) -> list[str]:
    return [_string(value, f"{name}[{index}]") for index, value in enumerate(_listed(values, name))]


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str):
        raise InputError(f"{name} must be a list of strings, not one string")
    if not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list of strings, not {type(values).__name__}")
    return list(values)


def _string(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be a string, not {type(value).__name__}")
    return value
