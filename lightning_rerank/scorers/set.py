"""The set scorer: the query once, then each passage as a block that sees no other."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from lightning_rerank.data.lists import RankingList
from lightning_rerank.prompt.builder import Wording
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.scorers.scorer import Export, Scorer, Scores


class SetScorer(Scorer, kw_only=True):
    """At the end of each passage's block: score = logit(readout[0]) − logit(readout[1]).

    >>> SetScorer(readout=(" true", " false")).order_free
    True
    """

    linked: bool = False
    """True lets the blocks' readouts see one another."""
    readout: tuple[str, str] = (" yes", " no")
    prompt: Wording = Wording(
        chat=False,  # A chat template's closing would be repeated in every block.
        instruction="Does the passage answer the query? Say yes or no.",
        header="{instruction}\nQuery: {query}\nPassage:",
        footer="\nAnswer:",
    )

    name = "set"
    order_free = True

    def __post_init__(self) -> None:
        if not (self.prompt.header and self.prompt.footer):
            raise ValueError("the prompt needs a header for the prefix, and a footer to be read")
        if len(set(self.readout)) < 2:
            raise ValueError("readout needs two different words")

    @cached_property
    def tokens(self) -> list[int]:
        return self.builder.single_tokens(self.readout)

    def assemble(self, ranking: RankingList, passages: Sequence[Tokens]) -> Prompt:
        header, footer = self.builder.surround(ranking, len(ranking))
        _ = self.tokens  # A tokenizer that lacks them is refused before the weights load.
        blocks = [tokens + footer for tokens in passages]
        return Prompt(len(blocks), header, blocks=blocks, linked=self.linked)

    def score(self, prompts: Sequence[Prompt]) -> Scores:
        import torch

        ordered = [_canonical(prompt) for prompt in prompts]
        logits = torch.cat([self.backbone(part, self.tokens) for part in self._parts(ordered)])
        margins = (logits[:, 0] - logits[:, 1]).split([len(each.blocks) for each in ordered])
        scores = []
        for prompt, in_order, values in zip(prompts, ordered, margins, strict=True):
            # Equal passages share a place, and so exactly the same score.
            places = {block: place for place, block in enumerate(in_order.blocks)}
            scores.append(values[[places[block] for block in prompt.blocks]])
        return Scores.of(scores)

    def export(self, model: Any, list_size: int | None) -> Export:
        return Export(
            "It reads each passage after the query, and scores it by the logit of "
            '"{}" minus that of "{}". '.format(*self.readout)
            + "The order of the passages cannot matter.",
            "set.py.jinja",
        )

    def _parts(self, prompts: list[Prompt]) -> Iterator[list[Prompt]]:
        """Unlinked blocks need not share a pass, so a long list is ranked in constant memory."""
        import torch

        prompt, budget = prompts[0], self.backbone.tokens_per_pass
        if len(prompts) > 1 or prompt.linked or torch.is_grad_enabled():
            yield prompts
            return
        split = _packed_parts if self.backbone.packs(prompt) else _padded_parts
        for blocks in split(prompt, budget):
            yield [prompt._replace(blocks=blocks)]


def _packed_parts(prompt: Prompt, budget: int) -> Iterator[list[Tokens]]:
    """Of about equal size."""
    parts = min(math.ceil(prompt.length / budget), len(prompt.blocks))
    share, taken = prompt.length / parts, 0
    blocks: list[Tokens] = []
    for block in prompt.blocks:
        if taken >= share:
            yield blocks
            blocks, taken = [], 0
        blocks.append(block)
        taken += len(block)
    yield blocks


def _padded_parts(prompt: Prompt, budget: int) -> Iterator[list[Tokens]]:
    """Each row repeats the prefix. Blocks come shortest first, so the last sets the width."""
    blocks: list[Tokens] = []
    for block in prompt.blocks:
        if blocks and (len(blocks) + 1) * (len(prompt.tokens) + len(block)) > budget:
            yield blocks
            blocks = []
        blocks.append(block)
    yield blocks


def _canonical(prompt: Prompt) -> Prompt:
    """Sorted blocks make even the rounding errors independent of the input order."""
    blocks = prompt.blocks if prompt.linked else set(prompt.blocks)
    return prompt._replace(blocks=sorted(blocks, key=lambda block: (len(block), block)))
