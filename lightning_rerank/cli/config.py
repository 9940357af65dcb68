"""From Hydra's config to typed settings."""

from inspect import signature
from typing import Any, TypeVar

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from lightning_rerank.cli.config_file import ConfigFile
from lightning_rerank.cli.user_code import import_target
from lightning_rerank.errors import InputError, first_line
from lightning_rerank.plugins import Plugin, is_ours
from lightning_rerank.scorers import make_scorer
from lightning_rerank.settings.base import Settings, parse_settings
from lightning_rerank.settings.data import AugmentationSettings
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.settings.schedule import ScheduleSettings
from lightning_rerank.settings.training import LossSettings

S = TypeVar("S", bound=RunSettings)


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
