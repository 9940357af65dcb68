"""Giving each rank about as many tokens as the others."""

from collections.abc import Sequence

from lightning_rerank.data.lists import RankingList

_CHARACTERS_PER_TOKEN = 4
_MARKUP_TOKENS = 4


def estimate_tokens(ranking: RankingList, max_passage_tokens: int) -> int:
    """From lengths alone, so that no rank tokenizes another's lists."""
    return len(ranking.query) // _CHARACTERS_PER_TOKEN + sum(
        min(len(candidate.passage) // _CHARACTERS_PER_TOKEN, max_passage_tokens) + _MARKUP_TOKENS
        for candidate in ranking.candidates
    )


def deal(costs: Sequence[int], ranks: int) -> list[list[int]]:
    """Each rank's indices, ascending. The dearest item left goes to the least loaded rank."""
    hands: list[list[int]] = [[] for _ in range(ranks)]
    loads = [0] * ranks
    for index in sorted(range(len(costs)), key=lambda index: -costs[index]):
        rank = loads.index(min(loads))
        hands[rank].append(index)
        loads[rank] += costs[index]
    return [sorted(hand) for hand in hands]
