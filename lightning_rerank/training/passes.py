"""A step's lists, shared among the ranks and split into forward passes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from lightning_rerank.data.lists import RankingList
from lightning_rerank.distributed.balance import deal, estimate_tokens
from lightning_rerank.distributed.world import World
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.scorers.scorer import Scorer


class Pass(NamedTuple):
    lists: list[RankingList]
    prompts: list[Prompt]
    places: list[int]
    """Where its lists stand in the step. Empty for a pass that only keeps other ranks company."""


def own_passes(
    lists: Sequence[RankingList], scorer: Scorer, world: World, *, with_answer: bool
) -> list[Pass]:
    """Under DDP each rank needs at least one, and under FSDP as many as any other."""
    limit = scorer.layout.template.max_passage_tokens
    own = deal([estimate_tokens(each, limit) for each in lists], world.size)[world.rank]
    prompts = [scorer.layout.encode(lists[place], with_answer=with_answer) for place in own]
    passes = [
        Pass([lists[own[i]] for i in taken], [prompts[i] for i in taken], [own[i] for i in taken])
        for taken in scorer.backbone.passes(prompts)
    ]
    needed = int(world.max(torch.tensor(len(passes)))) if world.is_sharded else 1
    if len(passes) < needed:
        spare = lists[0].top(2)
        idle = Pass([spare], [scorer.layout.encode(spare, with_answer=with_answer)], [])
        passes += [idle] * (needed - len(passes))
    return passes
