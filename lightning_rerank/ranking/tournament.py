"""A tournament, as in ListT5: groups are ranked, and their winners advance."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from lightning_rerank.ranking.protocol import Scoring, rank_each
from lightning_rerank.ranking.window import SinglePass

_Level = list[list[int]]
"""Its groups, each best first."""


@dataclass(frozen=True)
class Tournament:
    """Once a winner is known it leaves, and only the groups that gain a member play again."""

    group: int
    settle: int

    def __call__(self, shown: Sequence[int]) -> Scoring[list[int]]:
        if len(shown) <= self.group:
            return (yield from SinglePass()(shown))
        levels: list[_Level] = []
        players = shown
        for count in self._groups_by_level(len(shown)):
            # Dealt like cards, so that the first stage's favourites meet late.
            levels.append((yield from rank_each(players[first::count] for first in range(count))))
            players = [group[0] for group in levels[-1]]

        seats = {candidate: seat for seat, candidate in enumerate(shown)}
        winners = []
        for _ in range(min(self.settle, len(shown)) - 1):
            winners.append(levels[-1][0][0])
            yield from _withdraw(winners[-1], levels, seats)
        return list(dict.fromkeys(chain(winners, *map(_by_place, reversed(levels)))))

    def width(self, length: int) -> int:
        return min(length, self.group)

    def prompts(self, length: int) -> int:
        counts = self._groups_by_level(length)
        return sum(counts) + (min(self.settle, length) - 1) * (len(counts) - 1)

    def _groups_by_level(self, length: int) -> list[int]:
        count = -(-length // self.group)
        return [count, *self._groups_by_level(count)] if count > 1 else [count]


def _withdraw(winner: int, levels: list[_Level], seats: dict[int, int]) -> Scoring[None]:
    """At each level, the best of those left in the group below takes the winner's place."""
    index = seats[winner]
    heir: list[int] = []
    for groups in levels:
        index %= len(groups)
        groups[index].remove(winner)
        if heir:
            players = sorted(groups[index] + heir, key=seats.__getitem__)
            (groups[index],) = yield from rank_each([players])
        heir = groups[index][:1]


def _by_place(level: _Level) -> list[int]:
    """The groups' winners, then their runners-up, and so on."""
    return [each for _, each in sorted(chain.from_iterable(map(enumerate, level)))]
