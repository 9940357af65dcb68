"""The processes of a job. A single one is a world too, so that there is one code path."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from lightning_rerank.errors import RerankError

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    """Every rank must call the same methods, in the same order."""

    device: torch.device
    strategy: Literal["single", "ddp", "fsdp"] = "single"
    rank: int = 0
    size: int = 1
    nodes: int = 1
    cluster: Any = field(default=None, repr=False)
    """Lightning's description of the launcher."""

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    @property
    def is_sharded(self) -> bool:
        return self.strategy == "fsdp"

    def sum(self, values: Tensor) -> Tensor:
        return self._reduce(values, dist.ReduceOp.SUM)

    def max(self, values: Tensor) -> Tensor:
        return self._reduce(values, dist.ReduceOp.MAX)

    def any(self, *flags: bool) -> list[bool]:
        return self.max(torch.tensor(flags, dtype=torch.int32)).bool().tolist()

    def each(self, work: Callable[[], T]) -> list[T]:
        """Every rank's result. If one of them meets a user's error, all of them raise it."""
        if self.strategy == "single":
            return [work()]
        outcome: Any
        try:
            outcome = work()
        except (RerankError, OSError) as error:
            outcome = error
        outcomes: list[Any] = [None] * self.size
        dist.all_gather_object(outcomes, outcome)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                raise outcome
        return outcomes

    def together(self, work: Callable[[], T]) -> T:
        """This rank's result, which need not pickle. Errors are shared as in `each`."""
        own: list[T] = []
        self.each(lambda: own.append(work()))
        return own[0]

    def agree(self, value: object) -> bool:
        return all(each == value for each in self.each(lambda: value))

    def on_first(self, work: Callable[[], T]) -> T:
        """The first rank works, as it alone may write. The others wait, and get its result."""
        return self.each(work if self.is_first else lambda: None)[0]  # type: ignore[return-value]

    def _reduce(self, values: Tensor, operation: Any) -> Tensor:
        if self.strategy != "single":
            values = values.to(self.device, copy=True)
            dist.all_reduce(values, operation)
        return values


@contextmanager
def on_sigterm(handle: Callable[[], None]) -> Iterator[None]:
    previous = signal.signal(signal.SIGTERM, lambda *_: handle())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
