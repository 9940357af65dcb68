"""The attention scorer: the passages once, then an ending for each pass."""

import re
from collections.abc import Callable, Sequence
from itertools import accumulate, chain
from operator import methodcaller
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from msgspec import Meta, field

from lightning_rerank.data.lists import RankingList
from lightning_rerank.prompt.builder import Wording
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.scorers.scorer import Scorer, Scores, Trial
from lightning_rerank.settings.base import Count
from lightning_rerank.settings.run import Head

if TYPE_CHECKING:
    from torch import Tensor

Mix = tuple[float, float, float]
"""The weights of: query and instruction, null query and instruction, and null query alone."""

UNCALIBRATED: Mix = (1.0, 0.0, 0.0)
FOOTPRINT: Mix = (0.0, 1.0, -1.0)
LAMBDAS = tuple(tenths / 10 for tenths in range(11))
_UNTUNED_LAMBDA = 0.5


def interpolated(lambda_: float) -> Mix:
    """s(q, I) − s(∅, ∅) − λ · footprint"""
    return 1.0, -lambda_, lambda_ - 1.0


class AttentionScorer(Scorer, kw_only=True):
    """With s(q, I) the attention that a query and an instruction pay to a passage:

        score = s(q, I) − s(∅, ∅) − λ · (s(∅, I) − s(∅, ∅))

    It needs no training. `train` chooses whatever is `auto` on the validation lists.
    """

    calibrate: bool = True
    """False takes s(q, I) as it is."""
    lambda_: Annotated[float, Meta(ge=0, le=1)] | Literal["auto"] = field(
        default="auto", name="lambda"
    )
    """Untuned, `auto` is 0.5."""
    heads: Annotated[list[Head], Meta(min_length=1)] | Literal["auto", "all"] = "auto"
    """[[layer, head], ...] from 0. Untuned, `auto` is all."""
    keep: Count = 16
    """How many heads tuning keeps."""
    null_query: Annotated[str, Meta(pattern=r"\S")] = "N/A"
    instruction_in_span: bool = True
    """False reads the attention of the query's tokens alone."""
    prompt: Wording = Wording(
        instruction="Find the passages that answer the query.",
        header="Here are some passages.\n\n",
        footer="\n{instruction}\nQuery: {query}",
    )

    name = "attention"
    trainable = False
    explains = True
    every_pass = False  # Whether it also runs the passes that its own `mix` does not need.
    by_head = False  # Whether its readings keep the heads apart.

    def __post_init__(self) -> None:
        if re.search(r"\{(query|instruction)\}", self.prompt.header):
            raise ValueError(
                "the passes share the header: {query} and {instruction} go in the footer"
            )
        if (heads := self.chosen_heads) and len(set(heads)) < len(heads):
            raise ValueError("heads names one of them twice")

    @property
    def chosen_heads(self) -> list[Head] | None:
        return None if isinstance(self.heads, str) else self.heads

    @property
    def lambda_in_use(self) -> float:
        return _UNTUNED_LAMBDA if self.lambda_ == "auto" else self.lambda_

    @property
    def mix(self) -> Mix:
        return interpolated(self.lambda_in_use) if self.calibrate else UNCALIBRATED

    def score(self, prompts: Sequence[Prompt]) -> Scores:
        from lightning_rerank.model.probing import read_attention
        from lightning_rerank.scorers.attention.reading import Reading

        paid = read_attention(self.backbone, prompts, self.chosen_heads, by_head=self.by_head)
        readings = list(map(Reading.of, prompts, paid))
        totals = [each._replace(attention=each.attention.sum(0)) for each in readings]
        scores = Scores.of(each.scores(self.mix) for each in totals)
        return scores._replace(readings=readings if self.by_head else totals)

    def tokenize(self, ranking: RankingList) -> list[Tokens]:
        return self.builder.passages((each.passage for each in ranking.candidates), "")

    def assemble(self, ranking: RankingList, passages: Sequence[Tokens]) -> Prompt:
        """The passes are: query and instruction, null query and instruction, null query alone."""
        header, _ = self.builder.surround(ranking, len(passages))
        lines = [passage + self.builder.encoder.markup("\n") for passage in passages]
        starts = accumulate(map(len, lines), initial=len(header))
        places = [range(at, at + len(each)) for at, each in zip(starts, passages, strict=False)]

        null = self.null_query
        instruction = ranking.instruction.strip() or self.prompt.instruction
        passes = (ranking.query.strip() or null, instruction), (null, instruction), (null, "")
        blocks: list[Tokens] = []
        spans: dict[tuple[str, str], Tokens] = {}
        for asked, weight in zip(passes, self.mix, strict=True):
            if (weight or self.every_pass) and asked not in spans:
                ending, span = self._ending(*asked, size=len(passages))
                spans[asked] = tuple(sum(map(len, blocks)) + place for place in span)
                blocks.append(ending)
        return Prompt(
            len(passages),
            tuple(chain(header, *lines)),
            blocks=blocks,
            passages=places,
            spans=[spans.get(asked, ()) for asked in passes],
        )

    def line_ends(self, ranking: RankingList) -> list[int]:
        newline = len(self.builder.encoder.markup("\n"))
        return [each.stop + newline - 1 for each in self.encode(ranking).passages]

    def resolved(self, base: Any) -> Self:
        from lightning_rerank.model.probing import check_heads

        check_heads(base, self.chosen_heads or [])
        return self

    def trim(self, model: Any) -> None:
        from lightning_rerank.model.probing import keep_layers

        if heads := self.chosen_heads:
            keep_layers(model, max(layer for layer, _ in heads) + 1)

    def explain(self, reading: Any) -> list[tuple[Tokens, "Tensor"]]:
        scores = reading.token_scores(self.mix).split(list(map(len, reading.passages)))
        return list(zip(reading.passages, scores, strict=True))

    def variants(self) -> dict[str, Callable[[Any], "Tensor"]]:
        mixes = {"no calibration": UNCALIBRATED}
        mixes |= {f"λ = {lambda_:g}": interpolated(lambda_) for lambda_ in LAMBDAS}
        mixes["footprint alone"] = FOOTPRINT
        return {name: methodcaller("scores", mix) for name, mix in mixes.items()}

    @property
    def variant_in_use(self) -> float | None:
        return self.lambda_in_use if self.calibrate else None

    def with_variants(self) -> Self:
        return self.bound(every_pass=True)

    def tune(self, trial: Trial) -> tuple[Self, dict[str, Any]]:
        from lightning_rerank.scorers.attention.tuning import tune

        return tune(self, trial)

    def _longest(
        self, ranking: RankingList, passages: Sequence[Tokens], with_answer: bool
    ) -> Prompt:
        return self.with_variants().assemble(ranking, passages)

    def _ending(self, query: str, instruction: str, size: int) -> tuple[Tokens, list[int]]:
        """The footer as far as the span goes, since nothing later can matter, and the span."""
        read = ("query", "instruction") if self.instruction_in_span else ("query",)
        fields = {"query": query, "instruction": instruction, "num": str(size)}
        pieces = self.builder.encoder.pieces(self.prompt.footer, fields)
        tokens, names = zip(*((t, name) for name, piece in pieces for t in piece), strict=True)
        span = [place for place, name in enumerate(names) if name in read]
        return tokens[: span[-1] + 1], span
