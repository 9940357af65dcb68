"""Each contestant runs in a process of its own, and only when it is its turn."""

import os
import resource
import sys
import time
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import psutil

from benchmarks.cases import Job


class Lap(NamedTuple):
    seconds: float
    peak_bytes: int
    idle_bytes: int
    """What the process held before its first lap."""


class Clock:
    def __init__(self, referee: Connection, job: Job) -> None:
        self._referee = referee
        self._on_gpu = job.device == "cuda"
        self._started: float | None = None
        self._released_bytes = 0
        self._idle_bytes = 0

    def start(self) -> None:
        """Waits for this process's turn."""
        self._idle_bytes = self._idle_bytes or self._held_bytes()
        self._referee.send("ready")
        self._referee.recv()
        if self._on_gpu:
            self._reserve_again()
        self._started = time.perf_counter()

    def stop(self) -> None:
        import torch

        if self._started is None:
            return
        if self._on_gpu:
            torch.cuda.synchronize()
        seconds, self._started = time.perf_counter() - self._started, None
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak *= 1 if sys.platform == "darwin" else 1024
        if self._on_gpu:
            peak, reserved = torch.cuda.max_memory_allocated(), torch.cuda.memory_reserved()
            torch.cuda.empty_cache()  # The other contestants share the card.
            self._released_bytes = reserved - torch.cuda.memory_reserved()
        self._referee.send(Lap(seconds, peak, self._idle_bytes))

    def _held_bytes(self) -> int:
        import torch

        return torch.cuda.memory_allocated() if self._on_gpu else psutil.Process().memory_info().rss

    def _reserve_again(self) -> None:
        """A real run keeps its memory between steps, so allocating it is not timed."""
        import torch

        torch.empty(self._released_bytes, dtype=torch.uint8, device="cuda")
        torch.cuda.reset_peak_memory_stats()


def compete(entry: str, options: dict[str, Any], job: Job, referee: Connection) -> None:
    """Imports only the contestant's own module, so that it is charged for no other's memory."""
    with (job.folder / "output.log").open("a") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    module, function = entry.split(".")
    getattr(import_module(f"benchmarks.{module}"), function)(job, Clock(referee, job), **options)
