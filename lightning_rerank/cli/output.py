"""The output folder."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from lightning_rerank.errors import InputError
from lightning_rerank.settings.run import RunSettings

METRICS_FILE = "metrics.json"


def choose_folder(settings: RunSettings, default: Path) -> Path:
    """Each job of a sweep gets a numbered folder of its own."""
    folder = Path(settings.output_dir or default).expanduser()
    hydra = HydraConfig.get()
    return folder / str(hydra.job.num) if hydra.mode == RunMode.MULTIRUN else folder


def refuse_to_overwrite(folder: Path, results: Sequence[str], settings: RunSettings) -> None:
    found = [name for name in results if (folder / name).exists()]
    if found and not settings.overwrite:
        raise InputError(
            f"{folder} already holds a run ({', '.join(found)}). "
            "Choose another output_dir=, or replace it with overwrite=true."
        )


def write_metrics(folder: Path, metrics: Mapping[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / METRICS_FILE).write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")
