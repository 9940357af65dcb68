"""Work that proceeds in rounds: a generator yields independent questions, and is sent the answers.

Such generators nest and run side by side, so whatever can share a forward pass reaches the model
together.
"""

from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Any, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")
Result = TypeVar("Result")
Outer = TypeVar("Outer")
OuterAnswer = TypeVar("OuterAnswer")

Rounds = Generator[list[Question], list[Answer], Result]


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


def complete(
    task: Rounds[Question, Answer, Result], answer: Callable[[list[Question]], list[Answer]]
) -> Result:
    def at_once(questions: list[Question]) -> Rounds[Question, Answer, list[Answer]]:
        yield from ()  # It asks nobody else, so the relay runs to its end.
        return answer(questions)

    try:
        next(relay(task, at_once))
    except StopIteration as finished:
        return finished.value
    raise AssertionError
