"""From Hydra's config to typed settings."""

from typing import Any, TypeVar

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from lightning_rerank.cli.config_file import ConfigFile
from lightning_rerank.errors import InputError, first_line
from lightning_rerank.settings.base import parse_settings
from lightning_rerank.settings.run import RunSettings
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
    return parse_settings(values, kind), loss


def resolved(config: DictConfig) -> ConfigFile:
    chosen = HydraConfig.get().runtime.choices.items()
    choices = {key: each for key, each in chosen if not key.startswith("hydra/")}
    if config.checkpoint:  # It brings its own scorer and base model.
        del choices["model"]
        choices["scorer"] = config.scorer.name
    values: Any = OmegaConf.to_container(config, resolve=True)
    return ConfigFile(values, choices)


def typed_keys() -> set[str]:
    """The keys and groups that the command line overrides."""
    return {override.split("=")[0].lstrip("+~") for override in HydraConfig.get().overrides.task}
