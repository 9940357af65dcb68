"""What an evaluation sends to Weights & Biases."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lightning_rerank.cli.config_file import ConfigFile
from lightning_rerank.evaluation.files import BASELINE, FIRST_STAGE, RERANKED
from lightning_rerank.evaluation.folder import REPORT_FILE, results_in
from lightning_rerank.settings.run import LoggerSettings

# Not the segments or the missing queries, whose names come from the data.
_SENT = (FIRST_STAGE, BASELINE, RERANKED, "judged", "significance", "methods", "audit")


def upload(
    results: Mapping[str, tuple[Path, dict[str, Any]]],
    whole: Path,
    settings: LoggerSettings,
    config: ConfigFile,
) -> None:
    """`results` holds each test set's folder and metrics. With several, names prefix the keys."""
    if settings.name != "wandb" or not results:
        return
    import wandb

    from lightning_rerank.cli.wandb_run import wandb_run

    with wandb_run(settings, whole, config) as run:
        for name, (folder, metrics) in results.items():
            prefix = "" if folder == whole else f"{name}/"
            log_results(run, metrics, prefix)
            pictures = (folder / file for file in results_in(folder) if file.endswith(".png"))
            run.log({f"{prefix}plots/{file.stem}": wandb.Image(str(file)) for file in pictures})
        if settings.upload_text and REPORT_FILE in results_in(whole):
            page = (whole / REPORT_FILE).read_text(encoding="utf-8")
            run.log({"report": wandb.Html(page, inject=False)})


def log_results(run: Any, metrics: dict[str, Any], prefix: str = "") -> None:
    run.log(dict(_numbers({key: metrics[key] for key in _SENT if key in metrics}, prefix)))
    if caveats := metrics.get("caveats"):
        run.summary[f"{prefix}caveats"] = caveats


def _numbers(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{key}/")
        elif isinstance(value, int | float):
            yield f"{prefix}{key}", value
