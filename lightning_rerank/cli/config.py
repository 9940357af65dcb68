"""From Hydra's config to typed settings, and from the settings' defaults to Hydra."""

from inspect import signature
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import msgspec
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from msgspec import to_builtins
from msgspec.structs import replace
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from lightning_rerank.cli.config_file import ConfigFile, escaped
from lightning_rerank.cli.user_code import import_target, is_users
from lightning_rerank.errors import InputError, first_line
from lightning_rerank.plugins import Plugin, is_ours
from lightning_rerank.scorers import SCORERS, make_scorer
from lightning_rerank.settings.base import Settings, parse_settings
from lightning_rerank.settings.evaluation import EvaluationSettings
from lightning_rerank.settings.run import (
    DEFAULTS,
    AugmentationSettings,
    LossSettings,
    RunSettings,
    ScheduleSettings,
)

_GROUPS = "scorer", "augmentation", "schedule", "trainer", "logger"

S = TypeVar("S", bound=RunSettings)


def usual_values(config: dict[str, Any]) -> dict[str, Any]:
    """The default of each key that a run with this config's scorer has."""
    kind: Any = SCORERS.get(config["scorer"].get("name"), dict)
    return to_builtins(replace(DEFAULTS, scorer=kind()))


def register_defaults() -> None:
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


def read_config(config: DictConfig, kind: type[S]) -> tuple[S, dict[str, Any]]:
    """The settings, and the keys under `loss` that describe the loss itself."""
    try:
        values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} must be set: add {error.full_key}=...") from None
    except OmegaConfBaseException as error:
        raise InputError(f"{error.full_key}: {first_line(error)}") from None
    if not isinstance(loss := values.get("loss"), dict):
        raise InputError("loss must name a loss, such as loss=listnet")
    values["loss"] = {key: loss.pop(key) for key in LossSettings.__struct_fields__ if key in loss}
    seams = {"scorer": values["scorer"], "schedule": values["schedule"]}
    if kind is RunSettings:  # Evaluation has no use for the others.
        seams |= {"augmentation": values["augmentation"], "loss": loss}
        seams |= {f"loss.plus.{name}": each for name, each in loss["plus"].items()}
    values["sources"] = _import_targets(seams)
    for name, node in values["callbacks"].items() if kind is RunSettings else ():
        _, version = import_target(target := str(node.get("_target_", "")), f"callbacks.{name}")
        values["sources"] |= {f"callbacks.{name}": version} if is_users(target) else {}
    values["scorer"] = make_scorer(values["scorer"])
    _plug_in(values["schedule"], "schedule", ScheduleSettings)
    _plug_in(values["augmentation"], "augmentation", AugmentationSettings)
    return parse_settings(values, kind), loss


def _import_targets(seams: dict[str, Any]) -> dict[str, str]:
    """Replaces each `_target_` by what it names. Our losses are left, as they import torch."""
    sources = {}
    for key, node in seams.items():
        if not isinstance(node, dict):
            raise InputError(f"{key} must be one of its group's options: see --help")
        if (name := node.get("_target_")) and not (key.startswith("loss") and is_ours(str(name))):
            node["_target_"], sources[key] = import_target(str(name), key)
    return sources


def _plug_in(node: dict[str, Any], key: str, kind: type[Settings]) -> None:
    """The user's class gets the keys that are not ours, and any of ours that it names."""
    if (target := node.pop("_target_", None)) is None:
        return
    arguments = {name: node.pop(name) for name in node.keys() - set(kind.__struct_fields__)}
    if not isinstance(target, str):
        arguments |= {name: node[name] for name in signature(target).parameters if name in node}
        node["custom"] = Plugin.create(target, arguments, key)


def resolved(config: DictConfig) -> ConfigFile:
    chosen = HydraConfig.get().runtime.choices.items()
    choices = {key: each for key, each in chosen if not key.startswith("hydra/")}
    if config.checkpoint:  # It brings its own scorer and base model.
        del choices["model"]
        choices["scorer"] = config.scorer.get("name", "custom")
    values: Any = OmegaConf.to_container(config, resolve=True)
    return ConfigFile(values, choices)


def typed_keys() -> set[str]:
    """The keys and groups that the command line overrides."""
    return {override.split("=")[0].lstrip("+~") for override in HydraConfig.get().overrides.task}


def adopt_checkpoint(config: DictConfig) -> None:
    """Puts the folder's settings into `config`, and refuses overrides that contradict them."""
    if not config.checkpoint:
        return
    # This imports torch, which takes seconds.
    from lightning_rerank.model.folder import ModelFolder
    from lightning_rerank.model.lora import read_lora_settings

    folder, typed = str(config.checkpoint), typed_keys()
    saved = ModelFolder.find(folder)
    spec = saved.spec
    given, name = config.copy(), str(config.model.name)
    if "_target_" in (scorer := dict(spec.scorer)):  # Only the user's word makes us import it.
        supplied = str(config.scorer.get("_target_", ""))
        if supplied.rpartition(".")[2] != scorer["_target_"].rpartition(".")[2]:
            raise Plugin.missing("scorer", scorer["_target_"])
        scorer["_target_"], typed = supplied, typed - {"scorer"}
    else:
        scorer = make_scorer(scorer).describe()  # With the keys that came after it was saved.
    with open_dict(config):
        config.scorer = escaped(scorer)
        config.model.name = escaped(spec.base_model)
        if "model.quantization" not in typed:
            config.model.quantization = spec.quantization
        if spec.adapter:
            config.model.lora = escaped(msgspec.to_builtins(read_lora_settings(saved.path)))

    same_base = spec.base_model in (name, str(Path(name).expanduser().resolve()))
    if typed & {"model", "model.name"} and not same_base:
        raise InputError(f"{folder} has its own base model: drop model=")
    for prefix, part in (("scorer", "scorer and prompt"), ("model.lora", "adapter")):
        for key in sorted(key for key in typed if key.startswith(prefix)):
            compared = "scorer.name" if key == "scorer" else key
            if OmegaConf.select(given, compared) != OmegaConf.select(config, compared):
                raise InputError(f"{folder} has its own {part}: drop {key}=")
