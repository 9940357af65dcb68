"""Users' own losses, scorers, augmentations and schedules: making them, and recording them."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Self

from msgspec import to_builtins

from lightning_rerank.errors import InputError


class Plugin(NamedTuple):
    instance: Any
    description: dict[str, Any]
    """Its `_target_` and its arguments, as plain values."""

    @classmethod
    def of(cls, instance: Any) -> Self:
        """An object's arguments are taken from its attributes of the same names."""
        if isinstance(instance, type):
            raise InputError(f"Give an object of {instance.__name__}, not the class")
        if isinstance(instance, partial):
            return cls(instance, _described(instance.func, instance.keywords))
        kind = instance if inspect.isroutine(instance) else type(instance)
        names = inspect.signature(kind).parameters
        arguments = {name: getattr(instance, name) for name in names if hasattr(instance, name)}
        return cls(instance, _described(kind, arguments))

    @classmethod
    def create(cls, target: Any, arguments: Mapping[str, Any], key: str) -> Self:
        """A class is given its arguments now, and a function at each call."""
        try:
            if inspect.isclass(target):
                inspect.signature(target).bind(**arguments)
                return cls(target(**arguments), _described(target, arguments))
            inspect.signature(target).bind_partial(**arguments)
        except (TypeError, InputError) as error:
            raise InputError(f"{key}: {error}") from error
        return cls.of(partial(target, **arguments) if arguments else target)

    @staticmethod
    def missing(key: str, name: str) -> InputError:
        return InputError(
            f"This needs the {key} {name}, and a saved model never imports code. Supply it: "
            f"{key}= in Python, or {key}._target_= on the command line."
        )


def name_of(target: Any) -> str:
    return f"{target.__module__}.{target.__qualname__}"


def is_ours(name: str) -> bool:
    return name.startswith("lightning_rerank.")


def _described(target: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    plain = to_builtins(dict(arguments), enc_hook=lambda other: type(other).__name__)
    return {
        "_target_": name_of(target if hasattr(target, "__qualname__") else type(target))
    } | plain
