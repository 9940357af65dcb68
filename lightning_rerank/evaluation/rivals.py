"""`methods=`: other ways to rank the same lists."""

from typing import Any, NamedTuple

from msgspec.structs import asdict

from lightning_rerank.errors import InputError
from lightning_rerank.settings.base import Settings, parse_settings
from lightning_rerank.settings.evaluation import EvaluationSettings
from lightning_rerank.settings.schedule import ScheduleSettings


class Rival(NamedTuple):
    schedule: ScheduleSettings
    checkpoint: str | None = None
    """Another model than the one that is being evaluated."""


class _Entry(Settings):
    schedule: ScheduleSettings
    checkpoint: str | None


def read_rivals(settings: EvaluationSettings) -> dict[str, Rival]:
    """By label. An entry's keys replace those under `schedule`."""
    rivals = {}
    for entry in settings.methods:
        keys: dict[str, Any] = {"name": entry} if isinstance(entry, str) else dict(entry)
        label = ", ".join(str(v) if k == "name" else f"{k}={v}" for k, v in keys.items())
        if not label or label in rivals:
            raise InputError(f"methods: {entry} is {'listed twice' if label else 'empty'}")
        checkpoint = keys.pop("checkpoint", None)
        keys |= {"custom": None} if "name" in keys else {}
        values = {"checkpoint": checkpoint, "schedule": asdict(settings.schedule) | keys}
        try:
            parsed = parse_settings(values, _Entry)
        except InputError as error:
            raise InputError(f"methods: {label}: {error}") from None
        rivals[label] = Rival(parsed.schedule, parsed.checkpoint)
    return rivals
