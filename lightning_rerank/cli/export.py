"""The `export` command."""

import argparse
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning_rerank.basis import predates_final_model
from lightning_rerank.cli.config_file import ConfigFile, is_run_folder
from lightning_rerank.cli.user_code import import_target
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.files import METRICS_FILE, RERANKED, VALIDATED

_SETTINGS = ("data", "checkpoint", "model", "loss", "augmentation", "optim", "trainer", "seed")

log = logging.getLogger(__name__)


def main(arguments: Sequence[str]) -> None:
    options = make_parser().parse_args(arguments)
    # These take seconds to import.
    import torch

    from lightning_rerank.export.folder import Provenance, export
    from lightning_rerank.scorers.blueprint import Blueprint

    blueprint = Blueprint.from_folder(
        options.model, options.scorer and import_target(options.scorer, "scorer")[0]
    )
    source, folder = Path(options.model).expanduser().resolve(), options.folder.expanduser()
    settings = _settings(source)
    # A run's metrics are those of its best model, not of the one under checkpoints/.
    is_best = settings and source.name == "model"
    results = _results(source.parent) if is_best else {}
    provenance = Provenance(
        settings,
        metrics={name: _means(saved) for name, saved in results.items()},
        caveats={name: saved.get("caveats", []) for name, saved in results.items()},
    )
    export(blueprint, folder, provenance, getattr(torch, options.dtype))
    log.info(f"Exported to {folder}. Read its README.md before you publish it.")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "lightning-rerank export",
        description="Merge a trained model into a standard transformers folder, with a model card.",
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run's model folder, or a hub name")
    add("folder", metavar="FOLDER", type=Path, help="a new folder for the export")
    add(
        "--scorer",
        metavar="CLASS",
        help="for a model with your own scorer, such as my_file.MyScorer",
    )
    rounding = "of the weights; half precision rounds part of what was learned (default: float32)"
    add("--dtype", choices=["float32", "bfloat16", "float16"], default="float32", help=rounding)
    return parser


def _settings(model: Path) -> dict[str, Any]:
    """Those of the run that wrote `model`. Any other folder may merely lie in one."""
    is_checkpoint = model.parent.name == "checkpoints"
    run = model.parent.parent if is_checkpoint else model.parent
    if not ((is_checkpoint or model.name == "model") and model.is_dir() and is_run_folder(run)):
        return {}
    values = ConfigFile.read(run).values
    return {key: values[key] for key in _SETTINGS if key in values}


def _results(run: Path) -> dict[str, dict[str, Any]]:
    """Each `metrics.json` of the run's best model, by data set."""
    found = {}
    for path in [*run.glob(METRICS_FILE), *sorted(run.glob(f"eval/*/{METRICS_FILE}"))]:
        try:
            saved = json.loads(path.read_bytes())
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error
        # A run file, or an export in the run's folder, is evaluated into the same eval/.
        ranker = Path(saved.get("settings", {}).get("checkpoint") or "")
        is_current = ranker.name == "model" and not predates_final_model(path.parent, run)
        if RERANKED in saved and (path.parent == run or is_current):
            name = "validation" if path.parent == run else f"eval/{path.parent.name}"
            found[name] = saved
    return found


def _means(saved: dict[str, Any]) -> dict[str, dict[str, float]]:
    return {
        system: {key: each for key, each in saved[system].items() if isinstance(each, float)}
        for system in VALIDATED
        if system in saved
    }
