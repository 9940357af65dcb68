"""AdamW, with linear warm-up and cosine decay."""

import math
from collections.abc import Iterable
from functools import partial

from torch.nn import Parameter
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR

from lightning_rerank.model.quantization import bitsandbytes
from lightning_rerank.settings.training import OptimSettings


def adamw_with_cosine_decay(
    parameters: Iterable[Parameter], settings: OptimSettings, steps: int, fused: bool
) -> tuple[list[Optimizer], list[LambdaLR]]:
    weights = list(parameters)
    groups = [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = {
        "adamw": partial(AdamW, fused=fused),
        "adamw_8bit": bitsandbytes.optim.AdamW8bit,
        "paged_adamw": bitsandbytes.optim.PagedAdamW32bit,
        "paged_adamw_8bit": bitsandbytes.optim.PagedAdamW8bit,
    }[settings.name](groups, lr=settings.lr, betas=settings.betas)
    warmup = int(settings.warmup * steps)

    def factor(step: int) -> float:
        """Never zero during the run, so that even a run of one step learns."""
        if step < warmup:
            return (step + 1) / (warmup + 1)
        return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2

    return [optimizer], [LambdaLR(optimizer, factor)]
