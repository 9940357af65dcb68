"""The seam between the model and everything that uses its scores."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import NonFiniteError
from lightning_rerank.model.backbone import Backbone
from lightning_rerank.prompt.layout import Layout
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.scorers.reading import Reading

Observe = Callable[[RankingList, Reading], None]


class Scores(NamedTuple):
    values: Tensor
    """fp32, [lists, candidates], in input order and padded on the right."""
    answer_loss: Tensor | None = None
    """The LM term, where the prompts have answers."""
    readings: Sequence[Reading] = ()
    """The attention scorer's evidence, for each list."""


class Scorer(Protocol):
    backbone: Backbone

    @property
    def layout(self) -> Layout: ...

    def __call__(self, prompts: Sequence[Prompt]) -> Scores:
        """One forward pass, or one for each token that is written."""


def score_lists(
    scorer: Scorer,
    lists: Sequence[RankingList],
    advance: Callable[[int], None] | None = None,
    observe: Observe | None = None,
) -> list[list[float]]:
    """Scores without gradients, in as many passes as needed.

    `advance` counts the lists done, and `observe` is shown the scorer's readings.
    """
    prompts = [scorer.layout.encode(ranking) for ranking in lists]
    scores: list[list[float]] = [[] for _ in lists]
    for indices in scorer.backbone.passes(prompts):
        with scorer.backbone.without_gradients():
            scored = scorer([prompts[index] for index in indices])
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
