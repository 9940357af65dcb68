"""The LightningModule."""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor

from lightning_rerank.data.lists import RankingList
from lightning_rerank.distributed.sharding import whole_norm
from lightning_rerank.distributed.world import World
from lightning_rerank.errors import InputError, NonFiniteError
from lightning_rerank.losses import Objective
from lightning_rerank.scorers.scorer import Scorer
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.training.optimizer import adamw_with_cosine_decay
from lightning_rerank.training.passes import Pass, own_passes
from lightning_rerank.training.propensity import OnlineEstimate
from lightning_rerank.training.targets import targets_of


class RerankerModule(LightningModule):
    def __init__(
        self, scorer: Scorer, objective: Objective, settings: RunSettings, world: World
    ) -> None:
        super().__init__()
        self.scorer = scorer
        self.backbone = scorer.backbone
        self.objective = objective
        self.settings = settings
        self.world = world
        self._bias = OnlineEstimate(objective.propensity, scorer, settings, world)
        self._gradient_norm = math.nan
        # A step takes as many passes as its tokens need, which fixed accumulation cannot express.
        self.automatic_optimization = False
        self.train()

    def training_step(self, lists: list[RankingList]) -> dict[str, float]:
        """Every rank gets all of the step's lists, and trains on its share of them."""
        step = self.global_step
        # Dropout and noise then owe nothing to earlier steps, so a resumed run draws the same.
        seeds = np.random.default_rng([self.settings.seed, step, self.world.rank])
        torch.manual_seed(seeds.integers(2**63))
        with_answer = self.settings.loss.lm_weight > 0
        passes = own_passes(lists, self.scorer, self.world, with_answer=with_answer)
        sums = []
        for number, each in enumerate(passes, 1):
            share = len(each.places) / len(lists)
            terms = self._losses(each)
            # Ranks average their gradients. Backward must not be autocast.
            with self._syncing(number == len(passes)), self.backbone.hardware.full_precision():
                self.manual_backward(self.world.size * share * terms["loss"])
            sums.append(share * torch.stack(list(terms.values())).detach())
        totals = dict(zip(terms, self.world.sum(torch.stack(sums).sum(0)).tolist(), strict=True))
        self._require_finite(totals["loss"], "loss")
        self._bias.finish_step(passes, step)
        tokens = sum(prompt.length for each in passes if each.places for prompt in each.prompts)
        totals |= self._update() | {"tokens": self.world.sum(torch.tensor(tokens)).item()}
        return {f"train/{name}": value for name, value in totals.items()}

    def _losses(self, batch: Pass) -> dict[str, Tensor]:
        scores, targets = self.scorer(batch.prompts), targets_of(batch.lists, self.device)
        if batch.places:
            self._bias.observe(scores.values, targets.mask)
        terms = self.objective(scores.values, targets)
        if weight := self.settings.loss.lm_weight:
            lm = scores.values.new_zeros(()) if scores.answer_loss is None else scores.answer_loss
            terms["lm"] = weight * lm
        return terms | {"loss": sum(terms.values())}

    def _syncing(self, is_last: bool) -> AbstractContextManager:
        """DDP exchanges gradients once a step, as the ranks' passes differ in number."""
        strategy: Any = self.trainer.strategy
        waits = self.world.strategy == "ddp" and not is_last
        return strategy.block_backward_sync() if waits else nullcontext()

    def _update(self) -> dict[str, float]:
        optimizer: Any = self.optimizers()
        scheduler: Any = self.lr_schedulers()
        rate = scheduler.get_last_lr()[0]
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        return {"lr": rate, "grad_norm": self._gradient_norm}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        limit = self.settings.optim.max_grad_norm or math.inf
        self._gradient_norm = whole_norm(torch.nn.utils.clip_grad_norm_(self._trainable, limit))
        if self.backbone.hardware.dtype != torch.float16:  # Its scaler skips such steps by design.
            self._require_finite(self._gradient_norm, "gradient")

    def _require_finite(self, value: float, name: str) -> None:
        if not math.isfinite(value):
            raise NonFiniteError(f"The {name} is {value} at step {self.global_step + 1}")

    def configure_optimizers(self) -> Any:
        steps = self.trainer.max_steps
        # Lightning leaves a fused optimiser's fp16 gradients scaled, which would defeat clipping.
        fused = self.backbone.hardware.dtype != torch.float16
        return adamw_with_cosine_decay(self._trainable, self.settings.optim, steps, fused)

    @cached_property
    def _trainable(self) -> list[torch.nn.Parameter]:
        return [weight for weight in self.parameters() if weight.requires_grad]

    def state_dict(self, *_: Any, **__: Any) -> dict[str, Tensor]:  # type: ignore[override]
        """What training changes. The base model has the rest."""
        state = self.backbone.state_dict(prefix="backbone.", keep_vars=True)
        trained = {name: value.detach() for name, value in state.items() if value.requires_grad}
        return trained | self.objective.state_dict(prefix="objective.")

    def load_state_dict(self, state_dict: Any, *_: Any, **__: Any) -> Any:
        own = self.state_dict()
        if differing := own.keys() ^ state_dict.keys():
            raise InputError(f"The checkpoint does not fit the model: {min(differing)}")
        for name, value in own.items():
            value.copy_(state_dict[name])
