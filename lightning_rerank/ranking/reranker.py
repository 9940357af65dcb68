"""The Python interface to a trained model."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, Literal, Self

import torch

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.model.files import SPEC_FILE
from lightning_rerank.model.loading import BaseModel
from lightning_rerank.model.saving import Grading, read_spec
from lightning_rerank.prompt.rank_llm import read_template
from lightning_rerank.ranking.highlights import Highlights
from lightning_rerank.ranking.method import Method
from lightning_rerank.ranking.passage_limit import limit_without_data
from lightning_rerank.ranking.ranked import Ranked
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import Scorer, score_lists
from lightning_rerank.scorers.tokens import TokenScore
from lightning_rerank.settings.base import Precision, parse_settings
from lightning_rerank.settings.schedule import Aggregate, ScheduleSettings, Sort
from lightning_rerank.settings.scorer import AttentionSettings, ScorerSettings

Passage = str | Mapping[str, Any]
"""Its text, or a mapping with `text` and an optional `title`, which is read as `title: text`."""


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
        scorer: Literal["first", "generate", "attention"] | Mapping[str, Any] | None = None,
    ) -> Self:
        """Loads a run's `model` folder, an export, or the hub's name for either.

        A model that was trained elsewhere needs its `scorer`, and rank_llm's `template` file. Any
        causal LM ranks with `scorer="attention"`, or with its keys: `{"name": "attention", ...}`.
        The other options mean what they do for `evaluate.py`.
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
        elif not template and _is_tuned(Path(path).expanduser()):
            raise InputError(f"{path} has its own scorer: drop scorer=")
        else:
            wording = _scorer_settings(scorer, template)
            blueprint = Blueprint.from_base(BaseModel.find(str(path)), wording, max_passage_tokens)
            if max_passage_tokens is None:
                blueprint = limit_without_data(blueprint, settings)
        spec = blueprint.spec
        method = Method(settings, spec.scorer, spec.list_size, seed, blueprint.layout)
        return cls(blueprint.for_inference(device, precision), method, spec.grading)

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
            RankingList(
                str(number),
                query,
                _candidates(texts),
                instructions[number],
                origin=f"Query {number}",
            )
            for number, (query, texts) in enumerate(zip(queries, passages, strict=True))
        ]
        highlights = Highlights(self.scorer.layout, self.method) if token_scores else None
        score = partial(
            score_lists, self.scorer, observe=highlights.observe if highlights else None
        )
        with self._lock:
            results = self.method.rerank(lists, score)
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
                self._grade(ranked.model_scores[index]),
                tokens,
                candidate.title,
            )

    def _grade(self, score: float) -> float | None:
        if self.grading is None:
            return None
        return self.grading.grades[bisect_left(self.grading.thresholds, score)]


def _is_tuned(folder: Path) -> bool:
    return (folder / SPEC_FILE).is_file() and not read_spec(folder).has_weights


def _scorer_settings(scorer: Any, template: str | Path | None) -> ScorerSettings:
    if template and scorer in ("first", "generate"):
        return read_template(template, scorer)
    if not template and (scorer == "attention" or isinstance(scorer, Mapping)):
        return parse_settings({} if scorer == "attention" else scorer, AttentionSettings)
    raise InputError('scorer is "attention", or else "first" or "generate" with a template')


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
