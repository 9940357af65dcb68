"""Sorting by pairs, as in LLM-RankFusion (Zeng et al., 2024)."""

from collections.abc import Sequence
from dataclasses import dataclass

from lightning_rerank.ranking.aggregation import borda
from lightning_rerank.ranking.protocol import Schedule, Scored, Scoring, SubList, rank_each
from lightning_rerank.ranking.rounds import relay, together
from lightning_rerank.ranking.window import SinglePass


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
