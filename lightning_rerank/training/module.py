"""The LightningModule."""

from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import NonFiniteError
from lightning_rerank.losses import Objective
from lightning_rerank.scorers.scorer import Scorer, score_lists
from lightning_rerank.settings.run import RunSettings
from lightning_rerank.training.optimizer import adamw_with_cosine_decay
from lightning_rerank.training.propensity import observe_shuffles
from lightning_rerank.training.targets import targets_of
from lightning_rerank.training.validation import Validation

CHECKPOINT_FORMAT_VERSION = 1


class RerankerModule(LightningModule):
    def __init__(
        self, scorer: Scorer, objective: Objective, validation: Validation, settings: RunSettings
    ) -> None:
        super().__init__()
        self.scorer = scorer
        self.backbone = scorer.backbone
        self.objective = objective
        self.validation = validation
        self.settings = settings
        self._until_validated = ExitStack()
        # A step takes as many passes as its tokens need, which fixed accumulation cannot express.
        self.automatic_optimization = False
        self.train()

    def training_step(self, lists: list[RankingList]) -> None:
        lm_weight = self.settings.loss.lm_weight
        prompts = [self.scorer.layout.encode(each, with_answer=lm_weight > 0) for each in lists]
        totals: dict[str, Any] = defaultdict(float)
        for indices in self.backbone.passes(prompts):
            scores = self.scorer([prompts[index] for index in indices])
            targets = targets_of([lists[index] for index in indices], self.device)
            terms = self.objective(scores.values, targets)
            if scores.answer_loss is not None:
                terms["lm"] = lm_weight * scores.answer_loss
            terms["loss"] = sum(terms.values())
            share = len(indices) / len(lists)
            with self.backbone.hardware.full_precision():  # Backward must not be autocast.
                self.manual_backward(share * terms["loss"])
            for name, value in terms.items():
                totals[f"train/{name}"] += share * value.detach()
            self._observe_bias([lists[index] for index in indices], scores.values, targets.mask)

        self._require_finite(totals["train/loss"], "loss")
        self.log("train/loss", totals.pop("train/loss"), prog_bar=True)
        self.log_dict(totals)
        self._update()

    def _observe_bias(self, lists: list[RankingList], scores: Tensor, mask: Tensor) -> None:
        propensity = self.objective.propensity
        if propensity is None or self.settings.loss.propensity != "online":
            return
        if self.settings.augmentation.name == "none":
            # In first-stage order, position bias cannot be told from relevance.
            observe_shuffles(propensity, self.scorer, lists, [self.settings.seed, self.global_step])
        else:
            propensity.observe(scores.detach(), mask)

    def _update(self) -> None:
        optimizer: Any = self.optimizers()
        scheduler: Any = self.lr_schedulers()
        self.log("train/lr", scheduler.get_last_lr()[0])
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        if self.objective.propensity is not None and self.settings.loss.propensity == "online":
            self.objective.propensity.step()

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        limit = self.settings.optim.max_grad_norm or float("inf")
        norm = torch.nn.utils.clip_grad_norm_(self._trainable(), limit)
        if self.backbone.hardware.dtype != torch.float16:  # Its scaler skips such steps by design.
            self._require_finite(norm, "gradient")
        if norm.isfinite():
            self.log("train/grad_norm", norm)

    def _require_finite(self, value: Tensor, name: str) -> None:
        if not value.isfinite():
            raise NonFiniteError(f"The {name} is {value.item()} at step {self.global_step + 1}")

    def on_validation_epoch_start(self) -> None:
        self.validation.reset()
        self._until_validated.enter_context(self.backbone.frozen())

    def validation_step(self, lists: list[RankingList]) -> None:
        self.validation.add(lists, partial(score_lists, self.scorer))

    def on_validation_epoch_end(self) -> None:
        self._until_validated.close()
        self.log_dict({f"val/{name}": value for name, value in self.validation.finish().items()})

    def configure_optimizers(self) -> Any:
        steps = self.trainer.max_steps
        # Lightning leaves a fused optimiser's fp16 gradients scaled, which would defeat clipping.
        fused = self.backbone.hardware.dtype != torch.float16
        return adamw_with_cosine_decay(self._trainable(), self.settings.optim, steps, fused)

    def _trainable(self) -> list[torch.nn.Parameter]:
        return [weight for weight in self.parameters() if weight.requires_grad]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["format_version"] = CHECKPOINT_FORMAT_VERSION
        for name, value in self.backbone.state_dict(prefix="backbone.", keep_vars=True).items():
            if not value.requires_grad:
                del checkpoint["state_dict"][name]
