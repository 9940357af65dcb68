"""Our schedules: one pass, a sliding window, a tournament, and sorting by pairs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from lightning_rerank.ranking.consistency import borda
from lightning_rerank.ranking.protocol import (
    Schedule,
    Scored,
    Scoring,
    SubList,
    best_first,
    rank_each,
    relay,
    together,
)
from lightning_rerank.scorers import Scorer
from lightning_rerank.settings.run import ScheduleSettings, Sort

_Level = list[list[int]]
"""Its groups, each best first."""


class SinglePass:
    def __call__(self, shown: Sequence[int]) -> Scoring[list[int]]:
        if not shown:
            return []
        (scores,) = yield [tuple(shown)]
        return best_first(scores)

    def width(self, length: int) -> int:
        return length

    def prompts(self, length: int) -> int:
        return min(length, 1)


@dataclass(frozen=True)
class SlidingWindow:
    """Sweeps from the bottom up, and again over the rest until the top `settle` are in place.

    A sweep carries its best `window - step` candidates to the top.
    """

    window: int
    step: int
    settle: int

    def __call__(self, shown: Sequence[int]) -> Scoring[list[int]]:
        if len(shown) <= self.window:
            return (yield from SinglePass()(shown))
        order = list(shown)
        for spans in self._rounds(len(order)):
            ranked = yield from rank_each(order[span] for span in spans)
            for span, candidates in zip(spans, ranked, strict=True):
                order[span] = candidates
        return order

    def width(self, length: int) -> int:
        return min(length, self.window)

    def prompts(self, length: int) -> int:
        return sum(1 for _ in self._spans(length))

    def _spans(self, length: int) -> Iterator[slice]:
        for top in range(0, min(self.settle, length), self.window - self.step):
            for start in [*range(length - self.window, top, -self.step), top]:
                yield slice(start, min(start + self.window, length))
            if length - top <= self.window:
                break

    def _rounds(self, length: int) -> list[list[slice]]:
        """A window waits only for those that it overlaps, so the sweeps follow close behind."""
        free_from = [0] * length
        rounds = defaultdict(list)
        for span in self._spans(length):
            turn = max(free_from[span])
            free_from[span] = [turn + 1] * (span.stop - span.start)
            rounds[turn].append(span)
        return list(rounds.values())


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
            # Every count-th to a group, so that the first stage's best meet late.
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
    promoted: list[int] = []
    for groups in levels:
        index %= len(groups)
        groups[index].remove(winner)
        if promoted:
            players = sorted(groups[index] + promoted, key=seats.__getitem__)
            (groups[index],) = yield from rank_each([players])
        promoted = groups[index][:1]


def _by_place(level: _Level) -> list[int]:
    """The groups' winners, then their runners-up, and so on."""
    return [each for _, each in sorted(chain.from_iterable(map(enumerate, level)))]


@dataclass(frozen=True)
class Pairwise:
    """Runs each sort with every pair asked in both orders, and fuses them by Borda count."""

    sorts: tuple[Schedule, ...]
    """Schedules of width 2."""

    def __call__(self, shown: Sequence[int]) -> Scoring[list[int]]:
        if len(shown) < 2:
            return (yield from SinglePass()(shown))
        return borda((yield from relay(together(sort(shown) for sort in self.sorts), _both_orders)))

    def width(self, length: int) -> int:
        return min(length, 2)

    def prompts(self, length: int) -> int:
        return 2 * sum(sort.prompts(length) for sort in self.sorts) if length > 1 else length


@dataclass(frozen=True)
class Heapsort:
    """Takes the top `settle` off a heap. The rest follow as they stand in it."""

    settle: int

    def __call__(self, shown: Sequence[int]) -> Scoring[list[int]]:
        heap = list(shown)
        for level in reversed(range(len(heap).bit_length() - 1)):
            nodes = range(2**level - 1, 2 ** (level + 1) - 1)
            yield from together(_sink(heap, node) for node in nodes)
        top = []
        for _ in range(min(self.settle, len(heap)) - 1):
            top.append(heap[0])
            heap[0] = heap.pop()
            yield from _sink(heap, 0)
        return top + heap

    def width(self, length: int) -> int:
        return min(length, 2)

    def prompts(self, length: int) -> int:
        """Two for each level that a candidate can sink."""
        to_build = length - length.bit_count()
        to_take = sum(size.bit_length() - 1 for size in range(length - 1, 0, -1)[: self.settle - 1])
        return 2 * (to_build + to_take)


def _sink(heap: list[int], node: int) -> Scoring[None]:
    while children := heap[2 * node + 1 : 2 * node + 3]:
        ((child, *_),) = yield from rank_each([children])
        ((better, _),) = yield from rank_each([[heap[node], child]])
        if better != child:
            return
        below = 2 * node + 1 + children.index(child)
        heap[node], heap[below], node = child, heap[node], below


def _both_orders(pairs: list[SubList]) -> Scoring[list[Scored]]:
    """The mean of σ(a) and σ(b) is above 1/2 exactly when a + b > 0.

    So mean scores pick the same winner as mean probabilities, and never round to a tie as two
    confident answers would.
    """
    scores = yield [each for pair in pairs for each in (pair, pair[::-1])]
    return [
        {candidate: (forward[candidate] + backward[candidate]) / 2 for candidate in forward}
        for forward, backward in zip(scores[::2], scores[1::2], strict=True)
    ]


def choose_schedule(
    settings: ScheduleSettings, scorer: Scorer, trained_list_size: int | None
) -> Schedule:
    if settings.custom:
        return settings.custom.instance
    window, settle = settings.window, settings.settle
    if not scorer.order_free and trained_list_size and settings.name != "window":
        window = min(window, max(trained_list_size, 2))  # It has not learned the later letters.
    if settings.name == "tournament":
        return Tournament(settings.group or window, settle)
    if settings.name == "pairwise":
        sorts: dict[Sort, Schedule] = {
            "heap": Heapsort(settle),
            "bubble": SlidingWindow(2, 1, settle),
            "tournament": Tournament(2, settle),
        }
        return Pairwise(tuple(sorts[name] for name in settings.sorts))
    if settings.name == "single" or (settings.name == "auto" and scorer.order_free):
        return SinglePass()
    step = settings.step if settings.step and settings.step < window else window // 2
    return SlidingWindow(window, step, settle)
