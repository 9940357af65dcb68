"""Overrides as users type them, and the jobs of a sweep."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from glob import escape
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode

from lightning_rerank.cli.config_file import escaped, is_run_folder
from lightning_rerank.cli.run_folder import is_trained
from lightning_rerank.errors import InputError
from lightning_rerank.settings.run import PLACEMENT_KEYS, RunSettings

_SWEEP_FLAGS = "-m", "--multirun"
_TARGETS = "scorer._target_", "augmentation._target_", "schedule._target_"
_PATH_KEYS = {
    *("checkpoint", "run", "baseline", "name", "output_dir"),
    *("model.name", "scorer.template", "loss.propensity", "loss.ips.reference"),
    *("data.train", "data.val", "data.test", "data.qrels", "data.topics", "data.corpus"),
}

log = logging.getLogger(__name__)

_LONGEST_PART = 40


def for_hydra(arguments: Sequence[str]) -> list[str]:
    """Hydra takes no flag between two overrides, so the one for a sweep goes first."""
    is_sweep = any(each in _SWEEP_FLAGS or _is_pattern(each) for each in arguments)
    others = [each for each in arguments if each not in _SWEEP_FLAGS]
    keys = [each.partition("=")[0].lstrip("+") for each in others]
    others = [
        f"++{each.lstrip('+')}" if key in _TARGETS else each
        for key, each in zip(keys, others, strict=True)
    ]
    if "scorer._target_" in keys and "scorer" not in keys:  # FIRST's keys are not the user's.
        others.insert(keys.index("scorer._target_"), "scorer=custom")
    return ["--multirun"] * is_sweep + [
        _each_match(each) if _is_pattern(each) else _quote_path(each) for each in others
    ]


def _is_pattern(argument: str) -> bool:
    key, _, value = argument.partition("=")
    return key in ("checkpoint", "run") and "*" in value and not Path(value).expanduser().exists()


def _each_match(argument: str) -> str:
    key, _, value = argument.partition("=")
    what, is_wanted = ("run", Path.is_file) if key == "run" else ("model", Path.is_dir)
    path = Path(value.strip("'\"")).expanduser()
    # Only stars are special: a run's name may hold brackets.
    pattern = "*".join(map(escape, str(path.relative_to(path.anchor)).split("*")))
    try:
        matches = sorted(filter(is_wanted, Path(path.anchor).glob(pattern)))
    except ValueError as error:
        raise InputError(f"{argument}: {error}") from None
    if not (paths := [_quoted(escaped(str(each))) for each in matches if _is_final(each)]):
        raise InputError(f"{argument} matches no finished {what}")
    return f"{key}=choice({','.join(paths)})"


def _is_final(path: Path) -> bool:
    """A run saves from its first validation on, and that score would pass for the last's."""
    run = path.parent
    if is_unfinished := is_run_folder(run) and not is_trained(run):
        log.warning(f"Leaving out {run}, which is not finished.")
    return not is_unfinished


def _quote_path(argument: str) -> str:
    """Hydra's grammar takes a path or a name with `~`, brackets or accents only in quotes."""
    key, _, value = argument.partition("=")
    is_hydras = value in ("", "null") or value[0] in "'\"[" or "," in value
    is_text = key in _PATH_KEYS or key.startswith("data.columns.")
    return f"{key}={_quoted(value)}" if is_text and not is_hydras else argument


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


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
