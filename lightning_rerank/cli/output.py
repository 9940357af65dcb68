"""The output folder."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from lightning_rerank.cli.sweep import SweepJob
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.names import METRICS_FILE
from lightning_rerank.settings.run import RunSettings


def choose_folder(settings: RunSettings, default: Path, job: SweepJob | None) -> Path:
    folder = Path(settings.output_dir or default).expanduser()
    return folder / job.name if job else folder


def refuse_to_overwrite(folder: Path, found: Sequence[str]) -> NoReturn:
    shown = sorted(name for name in found if "/" not in name and not name.startswith("."))
    raise InputError(
        f"{folder} already holds a run ({', '.join(shown)}). "
        "Choose another output_dir=, or replace it with overwrite=true."
    )


def write_metrics(folder: Path, metrics: Mapping[str, Any]) -> None:
    (folder / METRICS_FILE).write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")
