"""AdamW, with linear warm-up and cosine decay."""

import math
from collections.abc import Iterable

from torch.nn import Parameter
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from lightning_rerank.settings.training import OptimSettings


def adamw_with_cosine_decay(
    parameters: Iterable[Parameter], settings: OptimSettings, steps: int, fused: bool
) -> tuple[list[AdamW], list[LambdaLR]]:
    weights = list(parameters)
    groups = [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = AdamW(groups, lr=settings.lr, betas=settings.betas, fused=fused)
    warmup = int(settings.warmup * steps)

    def factor(step: int) -> float:
        """Never zero during the run, so that even a run of one step learns."""
        if step < warmup:
            return (step + 1) / (warmup + 1)
        return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2

    return [optimizer], [LambdaLR(optimizer, factor)]
