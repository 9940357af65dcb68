"""Where a sweep's jobs go. Their folders depend on their overrides alone, so a rerun finds them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode

from lightning_rerank.settings.run import PLACEMENT_KEYS, RunSettings

_LONGEST_PART = 40


class SweepJob(NamedTuple):
    sweep: str
    """A name for a sweep that was given none."""
    parts: dict[str, str]
    """Each swept key's share of the job's name."""

    @property
    def name(self) -> str:
        return "__".join(self.parts.values()) or "job"

    def without(self, *keys: str) -> "SweepJob | None":
        """None, if nothing else is swept."""
        parts = {key: part for key, part in self.parts.items() if key not in keys}
        return self._replace(parts=parts) if parts else None


def choose_folder(settings: RunSettings, default: Path, job: SweepJob | None) -> Path:
    folder = Path(settings.output_dir or default).expanduser()
    return folder / job.name if job else folder


def _swept_keys(arguments: Sequence[str]) -> set[str]:
    parser, keys = OverridesParser.create(), set()
    for argument in arguments:
        with suppress(HydraException):  # Flags, and mistakes that Hydra will report.
            if parser.parse_override(argument).is_sweep_override():
                keys.add(_key(argument))
    return keys


def sweep_job(arguments: Sequence[str]) -> SweepJob | None:
    """The current job, if the command line `arguments` started a sweep."""
    hydra = HydraConfig.get()
    if hydra.mode != RunMode.MULTIRUN:
        return None
    swept = _swept_keys(arguments) | set(map(_key, hydra.sweeper.get("params") or ()))
    overrides = sorted(hydra.overrides.task, key=_key)
    shared = [each for each in overrides if _key(each) not in swept and not _places(_key(each))]
    parts = {_key(each): _as_name(each) for each in overrides if _key(each) in swept}
    return SweepJob(f"sweep-{_digest(repr([*shared, *sorted(swept)]))}", parts)


def _key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def _places(key: str) -> bool:
    return key == "trainer" or any(f"{key}.".startswith(f"{each}.") for each in PLACEMENT_KEYS)


def _as_name(override: str) -> str:
    """With no `=` or `,`, which Hydra would read into `checkpoint=`."""
    key, value = _key(override), override.partition("=")[2]
    plain = re.sub(r"[^\w.-]+", "_", value)[-_LONGEST_PART:].strip("_")
    return f"{key.replace('/', '.')}-{plain}" + ("" if plain == value else f"-{_digest(value)}")


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=4).hexdigest()
