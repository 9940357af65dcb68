"""The settings that tell runs apart."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from lightning_rerank.settings.run import PLACEMENT_KEYS

Keys = dict[str, str]
"""Values as users type them, by dotted key."""

_INCIDENTAL_KEYS = (*PLACEMENT_KEYS, "data.test")
INCIDENTAL_GROUPS = ("trainer", "logger")


class Setup(Struct, frozen=True):
    """How a model was trained or evaluated. `implied` is what its `choices` alone would set."""

    keys: Keys
    choices: Keys = {}
    implied: Keys = {}


def flatten(
    config: Mapping[str, Any], prefix: str = "", *, skip: Sequence[str] = _INCIDENTAL_KEYS
) -> Keys:
    keys: Keys = {}
    for name, value in config.items():
        if (key := f"{prefix}{name}") in skip:
            continue
        if isinstance(value, Mapping):
            keys |= flatten(value, f"{key}.", skip=skip)
        else:
            keys[key] = _as_typed(value)
    return keys


def differing_keys(setups: Sequence[Setup]) -> list[Keys]:
    """Each setup's value for what differs. A choice stands in for the keys that it sets."""
    if not all(setup.implied for setup in setups):
        setups = [Setup(setup.keys) for setup in setups]
    groups = list(_differing([setup.choices for setup in setups]))
    # An override also counts where it makes two choices agree.
    differing = {
        *_differing([setup.keys for setup in setups]),
        *_differing([setup.implied for setup in setups]),
    }
    overridden = [
        key
        for key in sorted(differing)
        if any(setup.keys.get(key) != setup.implied.get(key) for setup in setups)
    ]
    return [
        {group: setup.choices.get(group, "") for group in groups}
        | {key: setup.keys.get(key, "") for key in overridden}
        for setup in setups
    ]


def _differing(configs: Sequence[Keys]) -> Iterator[str]:
    for key in sorted({key for config in configs for key in config}):
        # model.lora=null is one difference, not one for each key below it.
        parents = [key[:index] for index, character in enumerate(key) if character == "."]
        applicable = (each for each in configs if "null" not in map(each.get, parents))
        if len({config.get(key) for config in applicable}) > 1:
            yield key


def _as_typed(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # An override of 1 is the default of 1.0.
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_as_typed, value))}]"
    return value if isinstance(value, str) and value else json.dumps(value)
