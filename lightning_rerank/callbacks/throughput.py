"""Logging speed and memory."""

import time
from typing import Any

import psutil
import torch
from lightning import Callback, LightningModule, Trainer


class Throughput(Callback):
    """Logs lists and tokens a second, and a GPU's peak memory or else the process's."""

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        self._began = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        seconds, device = time.perf_counter() - self._began, pl_module.device
        is_gpu = device.type == "cuda"
        memory = (
            torch.cuda.max_memory_allocated(device)
            if is_gpu
            else psutil.Process().memory_info().rss
        )
        values = {
            "train/lists_per_second": len(batch) / seconds,
            "train/tokens_per_second": outputs["tokens"] / seconds,
            "train/memory_gb": memory / 1e9,
        }
        pl_module.log_dict(values, batch_size=1)
