"""The seam between the model and everything that uses its scores.

A scorer's file imports torch only inside its methods, so that settings are checked at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from msgspec import to_builtins
from msgspec.structs import replace

from lightning_rerank.data.lists import Qrels, RankingList
from lightning_rerank.errors import InputError, NonFiniteError
from lightning_rerank.plugins import is_ours, name_of
from lightning_rerank.prompt.builder import PromptBuilder, Wording
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.settings.base import Settings

if TYPE_CHECKING:
    from pathlib import Path

    from torch import Tensor

    from lightning_rerank.model.backbone import Backbone
    from lightning_rerank.model.loading import BaseModel

Observe = Callable[[RankingList, Any], None]
"""Is shown each list with its reading."""


class Scores(NamedTuple):
    values: Tensor
    """fp32, [lists, candidates], in input order and padded on the right."""
    answer_loss: Tensor | None = None
    """The LM term, where the prompts have answers."""
    readings: Sequence[Any] = ()
    """For each list, what a scorer that explains itself has seen."""

    @classmethod
    def of(cls, rows: Iterable[Tensor]) -> Scores:
        """From a row of scores for each prompt."""
        from torch.nn.utils.rnn import pad_sequence

        return cls(pad_sequence(list(rows), batch_first=True))


class Export(NamedTuple):
    """A scorer's part of an exported model and its card."""

    summary: str = "It needs its scorer's class, which this folder does not hold."
    usage: str | None = None
    """The template of the code that ranks with transformers alone."""
    notes: str = ""
    warning: str | None = None
    files: Mapping[str, str] = {}


class Trial(NamedTuple):
    """What a scorer that is not trained may choose its settings on."""

    read: Callable[[Scorer, Observe], None]
    """Runs this rank's share of the validation prompts."""
    gather: Callable[[Callable[[], Any]], list[Any]]
    """Every rank's result of some work."""
    qrels: Qrels
    base: BaseModel
    scratch: Path


class Scorer(Settings, kw_only=True, dict=True):
    """Lists in, scores out. A subclass defines `assemble` and `score`.

    Its annotated fields are its settings: keys under `scorer`, which are saved with the model.
    Its methods can use `self.builder` for tokens, and `score` can run `self.backbone`.
    """

    prompt: Wording

    name: ClassVar[str] = ""
    """Only ours have one."""
    order_free: ClassVar[bool] = False
    """Input order cannot change a score, so any list takes one prompt and IPS has no use."""
    trainable: ClassVar[bool] = True
    """If not, `train` calls `tune` and saves only the settings."""
    has_answer: ClassVar[bool] = False
    """It has an answer text, for the LM term."""
    only_orders: ClassVar[bool] = False
    """Its scores are mere ranks, which no ranking loss can train."""
    explains: ClassVar[bool] = False
    """It gives readings, and defines `explain`."""

    if TYPE_CHECKING:
        builder: ClassVar[PromptBuilder]
        backbone: ClassVar[Backbone]

    def assemble(self, ranking: RankingList, passages: Sequence[Tokens]) -> Prompt:
        """The prompt for a list's query with these passages."""
        raise NotImplementedError(f"{type(self).__name__} must define assemble")

    def score(self, prompts: Sequence[Prompt]) -> Scores:
        """Runs the model on as many prompts as fit one pass."""
        raise NotImplementedError(f"{type(self).__name__} must define score")

    def tokenize(self, ranking: RankingList) -> list[Tokens]:
        """Each passage, cut to the limit."""
        return self.builder.passages((each.passage for each in ranking.candidates), " ")

    def encode(self, ranking: RankingList, *, with_answer: bool = False) -> Prompt:
        return self._fitting(ranking, self.assemble(ranking, self.tokenize(ranking)))

    def check(self, lists: Iterable[RankingList], width: int, *, with_answer: bool = False) -> None:
        """Raises InputError unless any `width` candidates of each list fit together."""
        builder = self.builder
        for ranking in lists:
            size = min(width, len(ranking))
            # Most lists fit whatever their passages hold, and need not be tokenized here.
            full = [(0,) * builder.max_passage_tokens] * size
            if not builder.fits(self._longest(ranking, full, with_answer).reach):
                longest = sorted(self.tokenize(ranking), key=len, reverse=True)[:size]
                self._fitting(ranking, self._longest(ranking, longest, with_answer))

    def room(self, ranking: RankingList, width: int, length: int) -> int:
        """The tokens that each of `width` passages can have, in a prompt of this `length`."""
        bare, one = (
            max(self._longest(ranking, [passage] * width, answer).reach for answer in (False, True))
            for passage in ((), (0,))
        )
        return (length - bare) // max(one - bare, 1)

    def line_ends(self, ranking: RankingList) -> list[int] | None:
        """If the passages are lines of one sequence: where each has its last token."""
        return None

    def resolved(self, base: BaseModel) -> Self:
        """The settings to run on this model and to save. It refuses a model that cannot serve."""
        return self

    def trim(self, model: Any) -> None:
        """For inference, it may drop the parts of the model that it does not read."""

    def explain(self, reading: Any) -> list[tuple[Tokens, Tensor]]:
        """Each passage's tokens, with their shares of its score."""
        raise NotImplementedError

    def variants(self) -> Mapping[str, Callable[[Any], Tensor]]:
        """Other ways to score a reading, for the report. Those named `λ = x` make a curve."""
        return {}

    @property
    def variant_in_use(self) -> float | None:
        """Where its own settings lie on the curve of its `variants`."""
        return None

    def with_variants(self) -> Self:
        """A copy whose readings serve all of its `variants`."""
        return self

    def tune(self, trial: Trial) -> tuple[Self, dict[str, Any]]:
        """The best settings, and what `metrics.json` is to say of the choice."""
        return self, {}

    def export(self, model: Any, list_size: int | None) -> Export:
        return Export()

    def describe(self) -> dict[str, Any]:
        target = name_of(type(self))
        return ({"name": self.name} if is_ours(target) else {"_target_": target}) | to_builtins(
            self
        )

    def bound(self, **parts: Any) -> Self:
        """A copy that has its `builder`, or its `backbone` too."""
        copy = replace(self)
        vars(copy).update(vars(self), **parts)
        return copy

    @property
    def is_bound(self) -> bool:
        return "builder" in vars(self)

    def _longest(
        self, ranking: RankingList, passages: Sequence[Tokens], with_answer: bool
    ) -> Prompt:
        """The longest prompt that these passages might make."""
        return self.assemble(ranking, passages)

    def _fitting(self, ranking: RankingList, prompt: Prompt) -> Prompt:
        if not self.builder.fits(prompt.reach):
            fewer = " or the passages in one prompt (data.list_size, depth, schedule.window)"
            raise InputError(
                f"{ranking.origin}: the prompt takes {prompt.reach} tokens, but the model's "
                f"context holds {self.builder.context}. Lower data.max_passage_tokens"
                f"{'' if self.order_free else fewer}, or shorten the query."
            )
        return prompt


def score_lists(
    scorer: Scorer,
    lists: Sequence[RankingList],
    advance: Callable[[int], None] | None = None,
    observe: Observe | None = None,
) -> list[list[float]]:
    """Scores without gradients, in as many passes as needed.

    `advance` counts the lists done, and `observe` is shown the scorer's readings.
    """
    prompts = [scorer.encode(ranking) for ranking in lists]
    scores: list[list[float]] = [[] for _ in lists]
    for indices in scorer.backbone.passes(prompts):
        with scorer.backbone.without_gradients():
            scored = scorer.score([prompts[index] for index in indices])
        for index, row in zip(indices, scored.values.cpu(), strict=True):
            if not row[: len(lists[index])].isfinite().all():
                raise NonFiniteError(f"{lists[index].origin}: the model's scores are not finite")
            scores[index] = row[: len(lists[index])].tolist()
        if observe:
            for index, reading in zip(indices, scored.readings, strict=True):
                observe(lists[index], reading)
        if advance:
            advance(len(indices))
    return scores


def candidate_states(scorer: Scorer, lists: Sequence[RankingList]) -> list[Any]:
    """For each list, shown in one prompt: the LM head's inputs, fp32 [candidates, width].

    Blocks are read at their readouts. Lines are read where they end: that is the same token for
    all, whereas the letters' states would sort by position anyway. Other prompts give no states.
    """
    import numpy as np

    backbone = scorer.backbone
    probes = {index: _probe(scorer, each) for index, each in enumerate(lists) if len(each)}
    if not all(rows for _, rows in probes.values()):
        return []
    places, prompts = list(probes), [prompt for prompt, _ in probes.values()]
    states = [np.empty((0, backbone.width), np.float32) for _ in lists]
    for taken in backbone.passes(prompts):
        with backbone.without_gradients():
            read = backbone([prompts[number] for number in taken], [], states=True).cpu().numpy()
        for index in (places[number] for number in taken):
            _, rows = probes[index]
            states[index], read = read[rows], read[rows[-1] + 1 :]
    return states


def _probe(scorer: Scorer, ranking: RankingList) -> tuple[Prompt, list[int]]:
    """A prompt, and which of its rows are the candidates'. Its last row is one of them."""
    prompt = scorer.encode(ranking)
    if (ends := scorer.line_ends(ranking)) is None:
        return prompt, list(range(prompt.size)) if len(prompt.blocks) == prompt.size else []
    # The last layer is only computed for the rows that are read, as those of an answer are.
    start, lines = prompt.tokens[: ends[0] + 1], prompt.tokens[ends[0] + 1 : ends[-1] + 1]
    return Prompt(prompt.size, start, answer=(*lines, 0)), [end - ends[0] for end in ends]
