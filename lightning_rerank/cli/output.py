"""The output folder."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning_rerank.cli.sweep import SweepJob
from lightning_rerank.disk import replacing
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.names import METRICS_FILE
from lightning_rerank.settings.run import RunSettings


def choose_folder(settings: RunSettings, default: Path, job: SweepJob | None) -> Path:
    folder = Path(settings.output_dir or default).expanduser()
    return folder / job.name if job else folder


def refuse_to_overwrite(folder: Path, results: Sequence[str], settings: RunSettings) -> None:
    found = [name for name in results if (folder / name).exists()]
    if found and not settings.overwrite:
        raise InputError(
            f"{folder} already holds a run ({', '.join(found)}). "
            "Choose another output_dir=, or replace it with overwrite=true."
        )


def write_metrics(folder: Path, metrics: Mapping[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / METRICS_FILE) as file:  # It marks a run as finished.
        file.write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")
