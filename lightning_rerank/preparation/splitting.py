"""Dealing queries to the training, validation and test sides, so that none is on two."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import combinations

from scipy.cluster.hierarchy import DisjointSet

from lightning_rerank.data.lists import RankingList, query_key
from lightning_rerank.errors import InputError
from lightning_rerank.preparation.corpus import is_answer, normalised

Sides = dict[str, list[RankingList]]
"""Lists under `train`, `val` and `test`."""

Ties = Callable[[RankingList], Iterable[Hashable]]
"""Lists that have any of these values in common stay on one side."""


def answers_of(ranking: RankingList) -> set[str]:
    """By their text, as ids need not mean the same in two lists."""
    return {normalised(each.passage) for each in ranking.candidates if is_answer(each)}


def split(
    lists: Sequence[RankingList], shares: Mapping[str, float], ties: Ties, seed: int
) -> Sides:
    """Each side gets as near to its share as whole groups allow, and `train` gets the rest."""
    names = [*shares, "train"] if sum(shares.values()) < 1 else [*shares]
    groups = _groups(lists, ties, seed)
    if len(groups) < len(names):
        raise InputError(
            f"the lists form {len(groups)} independent group(s), too few for {', '.join(names)}. "
            "Change --split-by, or hold nothing out with --val 0."
        )
    sides = {}
    for number, name in enumerate(names[:-1], start=1):
        spare = len(groups) - (len(names) - number)
        taken = _fill(groups, round(shares[name] * len(lists)), spare)
        sides[name] = [groups[index] for index in taken]
        groups = [group for index, group in enumerate(groups) if index not in taken]
    sides[names[-1]] = groups
    return {
        name: [lists[index] for index in sorted(index for group in side for index in group)]
        for name, side in sides.items()
    }


def without_queries_of(
    lists: Iterable[RankingList], others: Iterable[RankingList]
) -> list[RankingList]:
    taken = {query_key(ranking.query) for ranking in others}
    return [ranking for ranking in lists if query_key(ranking.query) not in taken]


def shared_answers(sides: Sides) -> dict[str, dict[str, int]]:
    """For each two sides, the answers on both, and the later side's queries that have one."""
    answers = {name: [answers_of(ranking) for ranking in lists] for name, lists in sides.items()}
    report = {}
    for first, second in combinations(sides, 2):
        both = set().union(*answers[first]) & set().union(*answers[second])
        queries = sum(not both.isdisjoint(own) for own in answers[second])
        report[f"{first}/{second}"] = {"answers": len(both), "queries": queries}
    return report


def _groups(lists: Sequence[RankingList], ties: Ties, seed: int) -> list[list[int]]:
    """Indices, in a random order of groups that does not depend on the order of the lists."""
    queries = [query_key(ranking.query) for ranking in lists]
    joined = DisjointSet(queries)
    first_with: dict[Hashable, int] = {}
    for query, ranking in zip(queries, lists, strict=True):
        for value in ties(ranking):
            joined.merge(query, first_with.setdefault(value, query))
    groups = defaultdict(list)
    for index, query in enumerate(queries):
        groups[joined[query]].append(index)

    def random_key(group: list[int]) -> bytes:
        first = min(_as_drawn(lists[index].query) for index in group)
        return blake2b(f"{seed} {first}".encode()).digest()

    return sorted(groups.values(), key=random_key)


def _as_drawn(query: str) -> str:
    """Does not use `words`, so that a seed keeps giving the split of earlier releases."""
    return " ".join(re.findall(r"\w+", query.casefold())) or query


def _fill(groups: list[list[int]], wanted: int, most: int) -> set[int]:
    """Between one and `most` groups, each of which brings the size nearer to `wanted`."""
    taken: set[int] = set()
    for index, group in enumerate(groups):
        if len(taken) < most and len(group) < 2 * wanted:
            taken.add(index)
            wanted -= len(group)
    return taken or {min(range(len(groups)), key=lambda index: len(groups[index]))}
