"""AdamW, with linear warm-up and cosine decay."""

import math
from functools import partial
from typing import Any

from lightning import LightningModule
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from lightning_rerank.model.quantization import bitsandbytes
from lightning_rerank.settings.training import OptimSettings


def adamw_with_cosine_decay(module: LightningModule, settings: OptimSettings, lr: float) -> Any:
    trainer, weights = module.trainer, [each for each in module.parameters() if each.requires_grad]
    groups = [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
    ]
    # Lightning leaves a fused optimiser's fp16 gradients scaled, which would defeat clipping.
    optimizer = {
        "adamw": partial(AdamW, fused=trainer.precision != "16-mixed"),
        "adamw_8bit": bitsandbytes.optim.AdamW8bit,
        "paged_adamw": bitsandbytes.optim.PagedAdamW32bit,
        "paged_adamw_8bit": bitsandbytes.optim.PagedAdamW8bit,
    }[settings.name](groups, lr=lr, betas=settings.betas)
    steps, first = trainer.estimated_stepping_batches, trainer.global_step
    warmup = int(settings.warmup * steps) if math.isfinite(steps) else 0
    if warmup and trainer.max_steps == -1:  # A run of many epochs may count on stopping early.
        warmup = min(
            warmup, math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        )

    def factor(step: int) -> float:
        """Never zero during the run, so that even a run of one step learns."""
        if (step := step + first) < warmup:
            return (step + 1) / (warmup + 1)
        return (1 + math.cos(math.pi * min((step - warmup) / max(steps - warmup, 1), 1))) / 2

    return [optimizer], [{"scheduler": LambdaLR(optimizer, factor), "interval": "step"}]
