"""The seam between a way of ranking and the model. A schedule sees numbers, never text.

Candidates are numbered from 0 in an order that owes nothing to the input, so the lower number can
win any tie.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import islice
from typing import Any, Protocol, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")
Result = TypeVar("Result")
Outer = TypeVar("Outer")
OuterAnswer = TypeVar("OuterAnswer")

Rounds = Generator[list[Question], list[Answer], Result]

SubList = tuple[int, ...]
Scored = dict[int, float]
Scoring = Rounds[SubList, Scored, Result]
"""Yields the sub-lists to score next, and is sent each one's scores by candidate."""


# Work that proceeds in rounds: a generator yields independent questions, and is sent the answers.
# Such generators nest and run side by side, so whatever can share a forward pass reaches the model
# together.


def together(
    tasks: Iterable[Rounds[Question, Answer, Result]],
) -> Rounds[Question, Answer, list[Result]]:
    """Runs the tasks in step: a round holds the next questions of each."""
    running = dict(enumerate(tasks))
    results: dict[int, Result] = {}
    answers: dict[int, Any] = dict.fromkeys(running)
    while True:
        asked = {}
        for number, own in answers.items():
            try:
                asked[number] = running[number].send(own)
            except StopIteration as finished:
                results[number] = finished.value
        if not asked:
            return [results[number] for number in running]
        replies = iter((yield [question for own in asked.values() for question in own]))
        answers = {number: list(islice(replies, len(own))) for number, own in asked.items()}


def relay(
    task: Rounds[Question, Answer, Result],
    ask: Callable[[list[Question]], Rounds[Outer, OuterAnswer, list[Answer]]],
) -> Rounds[Outer, OuterAnswer, Result]:
    """Runs the task, and has `ask` find the answers to each of its rounds."""
    answers: Any = None
    while True:
        try:
            questions = task.send(answers)
        except StopIteration as finished:
            return finished.value
        answers = yield from ask(questions)


class Schedule(Protocol):
    def __call__(self, shown: Sequence[int]) -> Scoring[list[int]]:
        """Returns all the candidates, best first. Each must have stood in a prompt by then."""

    def width(self, length: int) -> int:
        """The most candidates that it puts in one prompt."""

    def prompts(self, length: int) -> int:
        """The most prompts that it needs."""


def best_first(scores: Scored) -> list[int]:
    return sorted(sorted(scores), key=scores.__getitem__, reverse=True)


def rank_each(groups: Iterable[Sequence[int]]) -> Scoring[list[list[int]]]:
    """Each group best first, in one round. A group of one needs no prompt."""
    asked = list(map(tuple, groups))
    scores = iter((yield [group for group in asked if len(group) > 1]))
    return [best_first(next(scores)) if len(group) > 1 else list(group) for group in asked]
