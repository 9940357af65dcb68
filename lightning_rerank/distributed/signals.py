"""SIGTERM, with which a scheduler announces the end of a job's time."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_sigterm(handle: Callable[[], None]) -> Iterator[None]:
    previous = signal.signal(signal.SIGTERM, lambda *_: handle())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
