"""The default of `data.max_passage_tokens`, and how much text a limit cuts off."""

import heapq
import math
import random
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.store.training_lists import TrainingLists
from lightning_rerank.prompt.tokens import one_line
from lightning_rerank.ranking.method import Method
from lightning_rerank.scorers import Scorer
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.settings.run import DEFAULT_PASSAGE_TOKENS, DEFAULTS, ScheduleSettings

_WHOLE_SHARE = 0.95  # Of the passages, to be read uncut.
_MOST_TOKENS = 512
_FEWEST_TOKENS = 32  # With less room than this, the prompt is refused for its size.
_MULTIPLE = 32  # Similar data gets the same limit.
_PROMPT_TOKENS = 4096  # Attention's cost grows with the square of it.
_SPARE_TOKENS = 256  # For a later query that is longer than any so far.

_SAMPLED_LISTS = 250
_SAMPLED_FROM_EACH = 4
_LONGEST_QUERIES = 16
_NO_QUERY = RankingList("", "", ())


def limit_for_training(
    blueprint: Blueprint,
    train: Sequence[RankingList],
    val: Sequence[RankingList],
    *,
    list_size: int,
    schedule: ScheduleSettings,
    depth: int,
) -> Blueprint:
    """With a limit that reads most of `train`'s passages whole."""
    scorer, lists = blueprint.scorer, TrainingLists.of(train)
    size = min(list_size, int(lists.column("length").max(initial=1)))
    method = Method(schedule, scorer, size)
    width = max(size, method.width(min(depth, max(map(len, val), default=0))))
    lengths = map(len, scorer.builder.encoder.texts(_sample(lists), " ", _MOST_TOKENS))
    usual = np.quantile([*lengths] or [0], _WHOLE_SHARE, method="higher")
    wanted = math.ceil(usual / _MULTIPLE) * _MULTIPLE
    queries = _longest_queries(chain(lists.hardest_to_fit(size), val))
    limit = _afford(scorer, wanted, width, max(width, schedule.window), queries)
    if context := scorer.builder.context:
        limit = min(limit, max(_room(scorer, queries, width, context), _FEWEST_TOKENS))
    return blueprint.cut_at(limit)


def limit_without_data(
    blueprint: Blueprint, schedule: ScheduleSettings, depth: int = DEFAULTS.depth
) -> Blueprint:
    """For a model that is used as it is. It reads alike whichever lists it is then given."""
    scorer = blueprint.scorer
    widest = Method(schedule, scorer, None).width(depth)
    return blueprint.cut_at(_afford(scorer, _MOST_TOKENS, widest, widest, [_NO_QUERY]))


def describe_cuts(scorer: Scorer, lists: Sequence[RankingList], max_passages: int = 1) -> str:
    """A sentence for the log, from a sample. The share of the text is in characters."""
    encoder, limit = scorer.builder.encoder, scorer.builder.max_passage_tokens
    passages, read = _sample(lists), limit * max_passages
    lost = [
        max(len(one_line(passage, None)) - encoder.count_characters(tokens[:read]), 1)
        for passage, tokens in zip(passages, encoder.texts(passages, " ", read + 1), strict=True)
        if len(tokens) > read
    ]
    parts = f", {max_passages} to a document" if max_passages > 1 else ""
    opening = f"Passages are read up to {limit} tokens{parts} (data.max_passage_tokens)"
    if not lost:
        return f"{opening}, which cuts none of {len(passages):,} sampled."
    characters = sum(len(one_line(passage, None)) for passage in passages)
    return (
        f"{opening}, which cuts {len(lost) / len(passages):.1%} of {len(passages):,} sampled, "
        f"and {sum(lost) / characters:.1%} of their text."
    )


def _afford(
    scorer: Scorer, wanted: int, width: int, widest: int, queries: Sequence[RankingList]
) -> int:
    """More than the usual limit, if `width` passages stay cheap and the `widest` prompt fits."""
    limits = [wanted, _room(scorer, [_NO_QUERY], width, _PROMPT_TOKENS)]
    if context := scorer.builder.context:
        limits.append(_room(scorer, queries, widest, context - _SPARE_TOKENS))
    return max(min(limits), DEFAULT_PASSAGE_TOKENS)


def _room(scorer: Scorer, queries: Sequence[RankingList], width: int, length: int) -> int:
    return min(scorer.room(each, width, length) for each in queries) // _MULTIPLE * _MULTIPLE


def _sample(lists: Sequence[RankingList]) -> list[str]:
    """The run's seed has no say, so that the jobs of a sweep agree."""
    draw = random.Random(0).sample
    drawn = (lists[index] for index in draw(range(len(lists)), min(len(lists), _SAMPLED_LISTS)))
    return [
        candidate.passage
        for ranking in drawn
        for candidate in draw(ranking.candidates, min(len(ranking), _SAMPLED_FROM_EACH))
    ]


def _longest_queries(lists: Iterable[RankingList]) -> list[RankingList]:
    return heapq.nlargest(
        _LONGEST_QUERIES, lists, key=lambda each: len(each.query) + len(each.instruction)
    )
