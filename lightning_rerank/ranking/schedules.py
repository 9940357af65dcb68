"""Schedules decide which sub-lists to score next. They see indices, never text."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol

from lightning_rerank.settings.schedule import ScheduleSettings
from lightning_rerank.settings.scorer import ScorerSettings, SetSettings

Rounds = Generator[list[int], list[int], list[int]]
"""Yields the candidates to score, is sent them back best first, and returns the whole order."""


class Schedule(Protocol):
    def __call__(self, length: int) -> Rounds: ...

    def width(self, length: int) -> int:
        """The most candidates that it puts in one prompt."""


class SinglePass:
    def __call__(self, length: int) -> Rounds:
        return (yield list(range(length))) if length else []

    def width(self, length: int) -> int:
        return length


@dataclass(frozen=True)
class SlidingWindow:
    """Sweeps from the bottom up, and again over the rest until the top `settle` are in place.

    A sweep carries its best `window - step` candidates to the top.
    """

    window: int
    step: int
    settle: int

    def __call__(self, length: int) -> Rounds:
        order = list(range(length))
        for top in range(0, min(self.settle, length), self.window - self.step):
            for start in [*range(length - self.window, top, -self.step), top]:
                span = slice(start, start + self.window)
                order[span] = yield order[span]
            if length - top <= self.window:
                break
        return order

    def width(self, length: int) -> int:
        return min(length, self.window)


def choose_schedule(
    settings: ScheduleSettings, scorer: ScorerSettings, trained_list_size: int | None
) -> Schedule:
    if settings.name == "single" or (settings.name == "auto" and isinstance(scorer, SetSettings)):
        return SinglePass()
    window = settings.window
    if settings.name == "auto" and trained_list_size:
        window = min(window, trained_list_size)  # The model has not learned the later letters.
    step = settings.step if settings.step and settings.step < window else window // 2
    return SlidingWindow(window, step, settings.settle)
