"""`config.yaml`: a training run's resolved settings, and the options that it chose."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from omegaconf import OmegaConf

from lightning_rerank.errors import InputError, in_one_line

CONFIG_FILE = "config.yaml"
_HEADING = "# The settings of a lightning-rerank training run.\n"
_CHOICES = "# choices: "


def escaped(value: Any) -> Any:
    """For a value that is already resolved, and goes into a config again."""
    return _each_text(value, partial(re.sub, r"(\\*)\$\{", r"\1\1\\${"))


def unescaped(value: Any) -> Any:
    return _each_text(value, partial(re.sub, r"(?<!\\)(\\*)\1\\\$\{", r"\1${"))


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(each, change) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


class ConfigFile(NamedTuple):
    values: dict[str, Any]
    choices: dict[str, str | None]
    """The option taken from each of Hydra's groups."""

    @classmethod
    def read(cls, folder: Path) -> "ConfigFile":
        try:
            text = (folder / CONFIG_FILE).read_text(encoding="utf-8")
            comment = text.removeprefix(_HEADING).partition("\n")[0]
            choices = comment.removeprefix(_CHOICES) if comment.startswith(_CHOICES) else "{}"
            return cls(unescaped(dict(yaml.safe_load(text))), dict(json.loads(choices)))
        except (yaml.YAMLError, ValueError, TypeError) as error:
            raise InputError(f"cannot read its {CONFIG_FILE}: {in_one_line(error)}") from None

    def write(self, folder: Path) -> None:
        comments = f"{_HEADING}{_CHOICES}{json.dumps(self.choices)}\n"
        settings = OmegaConf.to_yaml(escaped(self.values))
        (folder / CONFIG_FILE).write_text(comments + settings, encoding="utf-8")


def is_run_folder(folder: Path) -> bool:
    config = folder / CONFIG_FILE
    return config.is_file() and config.read_bytes().startswith(_HEADING.strip().encode())
