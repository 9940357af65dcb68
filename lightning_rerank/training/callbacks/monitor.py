"""What a run logs, and its progress bar."""

import math
import time
from typing import TYPE_CHECKING, Any

import psutil
import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from lightning_rerank.evaluation.names import MEASURE
from lightning_rerank.heartbeat import Heartbeat

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Monitor(Callback):
    """Logs plain numbers. Lightning's `log` would make each a tensor, and wait for the GPU."""

    def __init__(self, log_every: int, progress: Progress) -> None:
        self._log_every = log_every
        self._progress = progress
        self._heartbeat = Heartbeat()
        self._step_began = 0.0

    def on_train_start(self, trainer: Trainer, _: Any) -> None:
        self._task = self._progress.add_task(
            "Training", total=trainer.max_steps, completed=trainer.global_step, note=""
        )

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        self._step_began = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step, seconds = trainer.global_step, time.perf_counter() - self._step_began
        loss = f"loss {outputs['train/loss']:.3f}"
        self._progress.update(self._task, completed=step, note=loss)
        self._heartbeat(f"Step {step} of {trainer.max_steps}: {loss}.")
        if step % self._log_every == 0 or step == trainer.max_steps:
            values = outputs | {
                "train/lists_per_second": len(batch) / seconds,
                "train/tokens_per_second": outputs["train/tokens"] / seconds,
                "train/memory_gb": _memory_bytes(pl_module.device) / 1e9,
            }
            # An fp16 step that overflowed, and was skipped, has no gradient norm.
            _log(trainer, step, {k: v for k, v in values.items() if math.isfinite(v)})

    def validated(self, module: Any, step: int, original: float, shuffled: float) -> None:
        _log(
            module.trainer, step, {f"val/{MEASURE}": original, f"val/{MEASURE}_shuffled": shuffled}
        )
        propensity = module.objective.propensity
        for logger in module.trainer.loggers:
            if isinstance(logger, WandbLogger) and propensity is not None:
                logger.log_image("propensity", [_heat_map(propensity.omega.cpu())], step)


def progress_bar(*, disable: bool) -> Progress:
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    return Progress(*columns, TextColumn("{task.fields[note]}"), disable=disable)


def _log(trainer: Trainer, step: int, values: dict[str, float]) -> None:
    for logger in trainer.loggers:
        logger.log_metrics(values, step)


def _memory_bytes(device: torch.device) -> int:
    """A GPU's peak, or what the process holds now."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return psutil.Process().memory_info().rss


def _heat_map(omega: torch.Tensor) -> "Figure":
    from matplotlib.colors import LogNorm  # Slow to import.
    from matplotlib.figure import Figure

    figure, edge = Figure(layout="constrained"), len(omega) + 0.5
    axes = figure.subplots(subplot_kw={"xlabel": "output rank", "ylabel": "input position"})
    image = axes.imshow(omega.numpy(), "RdBu_r", LogNorm(0.25, 4), extent=(0.5, edge, edge, 0.5))
    figure.colorbar(image, label="times as often as with no bias")
    return figure
