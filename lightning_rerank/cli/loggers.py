"""Training's loggers: always a CSV file, and W&B on request."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger


@contextmanager
def open_loggers(folder: Path, wandb_run: Any, resumed_step: int) -> Iterator[list[Logger]]:
    table = CSVLogger(folder, name="logs", version="", flush_logs_every_n_steps=10)
    # Lightning deletes the file. What was logged after the checkpoint will be logged again.
    for row in _earlier_rows(Path(table.log_dir, "metrics.csv"), resumed_step):
        table.experiment.log_metrics(row, row["step"])
    table.save()
    if wandb_run:
        wandb_run.define_metric("*", step_metric="trainer/global_step")
    try:
        yield [table, WandbLogger(experiment=wandb_run)] if wandb_run else [table]
    finally:
        table.save()


def _earlier_rows(path: Path, step: int) -> list[dict[str, Any]]:
    if not (step and path.exists()):
        return []
    with path.open(newline="") as file:
        # A kill can cut the last line short.
        rows = [row for row in csv.DictReader(file) if None not in row.values()]
    return [
        {key: value for key, value in row.items() if value}
        for row in rows
        # The checkpoint's own step is validated again.
        if int(row["step"]) < step or (int(row["step"]) == step and row["train/loss"])
    ]
