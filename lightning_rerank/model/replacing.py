"""Giving one module another forward pass."""

from collections.abc import Callable
from functools import cache
from typing import Any

from torch import nn


def replace_forward(module: nn.Module, forward: Callable[..., Any]) -> None:
    """`forward` is given the module, its earlier forward pass, and then the inputs.

    It goes into a subclass. Set on the module itself, it would make a reference cycle, which keeps
    a dropped model's weights on the GPU until the garbage collector happens to run.
    """
    module.__class__ = _subclass(type(module), forward)  # type: ignore[arg-type]


@cache
def _subclass(kind: Any, forward: Callable[..., Any]) -> type:
    def method(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        return forward(self, kind.forward.__get__(self), *args, **kwargs)

    return type(kind.__name__, (kind,), {"forward": method, "__module__": kind.__module__})
