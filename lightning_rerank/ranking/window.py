"""The whole list in one prompt, or a window that slides over it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lightning_rerank.ranking.protocol import Scoring, best_first, rank_each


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
