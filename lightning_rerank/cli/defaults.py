"""Gives Hydra the settings' own defaults, so that no YAML file repeats them."""

from typing import Any, get_args, get_type_hints

from hydra.core.config_store import ConfigStore
from msgspec import to_builtins
from msgspec.structs import replace

from lightning_rerank.scorers import SCORERS
from lightning_rerank.settings.evaluation import EvaluationSettings
from lightning_rerank.settings.run import DEFAULTS

_GROUPS = "scorer", "augmentation", "schedule", "trainer", "logger"


def usual_values(config: dict[str, Any]) -> dict[str, Any]:
    """The default of each key that a run with this config's scorer has."""
    kind: Any = SCORERS.get(config["scorer"].get("name"), dict)
    return to_builtins(replace(DEFAULTS, scorer=kind()))


def register() -> None:
    store = ConfigStore.instance().store
    run: dict[str, Any] = to_builtins(DEFAULTS)
    own = {key: each for key, each in to_builtins(EvaluationSettings()).items() if key not in run}
    store("evaluation_settings", own)
    groups = {name: run.pop(name) for name in _GROUPS}
    del run["sources"], run["model"]["name"]
    store("run_settings", run | {"loss": run["loss"] | {"plus": {}}})

    for name, kind in SCORERS.items():
        store(name, kind().describe(), "scorer")  # type: ignore[call-arg]
    store("custom", {"_target_": "???"}, "scorer")
    store("csv", groups["logger"], "logger")
    for group, key in (("augmentation", "name"), ("schedule", "name"), ("trainer", "strategy")):
        groups[group].pop("custom", None)
        for option in get_args(get_type_hints(type(getattr(DEFAULTS, group)))[key]):
            store(option, groups[group] | {key: option}, group)
