"""One step of training: a batch's passes on each rank, and the optimiser that takes them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from lightning_rerank.data.lists import RankingList
from lightning_rerank.distributed.queries import deal, estimate_tokens
from lightning_rerank.distributed.sharding import in_lockstep, whole_values
from lightning_rerank.errors import NonFiniteError
from lightning_rerank.model.quantization import bitsandbytes
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.settings.run import OptimSettings
from lightning_rerank.training.learner import Learner
from lightning_rerank.training.propensity import add_up, observe
from lightning_rerank.training.targets import targets_of


class Pass(NamedTuple):
    lists: list[RankingList]
    prompts: list[Prompt]
    places: list[int]
    """Where its lists stand in the batch. Empty for a pass that only keeps other ranks company."""


class Step:
    def __init__(self, learner: Learner, lists: Sequence[RankingList], number: int) -> None:
        assert learner.objective is not None
        self._learner, self._lists, self._number = learner, lists, number
        self._scorer, self._world, self._objective = (
            learner.scorer,
            learner.world,
            learner.objective,
        )
        self._lm_weight = learner.loss.settings.lm_weight
        is_online = learner.loss.settings.propensity == "online"
        self._propensity = self._objective.propensity if is_online else None
        self._is_last_pass = False
        self.totals: dict[str, float] = {}
        """Each term of the loss, and the tokens, over all the ranks."""

    def run(self, backward: Callable[[Tensor], object]) -> Tensor:
        """Returns a loss with the whole batch's value, and the last pass's gradient.

        DDP exchanges gradients only for the loss that is returned, so ranks may differ in passes.
        """
        world, self._learner.has_stepped = self._world, True
        # Dropout and noise then owe nothing to earlier steps, so a resumed run draws the same.
        seeds = np.random.default_rng([self._learner.seed, self._number, world.rank])
        torch.manual_seed(seeds.integers(2**63))
        self._passes, sums = self._own_passes(), []
        for each in self._passes:
            share, terms = len(each.places) / len(self._lists), self._losses(each)
            sums.append(share * torch.stack(list(terms.values())).detach())
            loss = world.size * share * terms["loss"]  # Ranks average their gradients.
            if len(sums) < len(self._passes):
                backward(loss)
        self._is_last_pass = True
        self.totals = dict(zip(terms, world.sum(torch.stack(sums).sum(0)).tolist(), strict=True))
        self._require_finite(self.totals["loss"], "loss")
        tokens = sum(
            prompt.length for each in self._passes if each.places for prompt in each.prompts
        )
        self.totals["tokens"] = float(world.sum(torch.tensor(tokens)))
        return loss - loss.detach() + self.totals["loss"]

    def after_backward(self) -> None:
        """Updates the online propensities. Only shuffled lists tell position from relevance."""
        if self._propensity is None or not self._is_last_pass:
            return
        if not self._learner.sees_shuffled_lists:
            key = self._learner.seed, self._number
            shuffled = [
                ranking.take(np.random.default_rng([*key, place]).permutation(len(ranking)))
                for each in self._passes
                for ranking, place in zip(each.lists, each.places, strict=False)
            ]
            with in_lockstep(self._scorer.backbone, self._world):
                observe(self._propensity, self._scorer, shuffled)
        add_up(self._propensity, self._world)

    def clip_gradients(
        self, optimizer: torch.optim.Optimizer, limit: float | None, by: str | None
    ) -> float:
        """Returns their norm before it."""
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        by_value = limit and by == "value"
        limit = self._learner.optim.max_grad_norm if limit is None else limit
        norm = whole_values(
            torch.nn.utils.clip_grad_norm_(weights, math.inf if by_value else limit or math.inf)
        )
        if by_value and limit:
            torch.nn.utils.clip_grad_value_(weights, limit)
        if self._scorer.backbone.hardware.dtype != torch.float16:  # Its scaler skips such steps.
            self._require_finite(norm, "gradient")
        return norm

    def _own_passes(self) -> list[Pass]:
        """Under DDP each rank needs at least one, and under FSDP as many as any other."""
        scorer, world, lists, with_answer = (
            self._scorer,
            self._world,
            self._lists,
            self._lm_weight > 0,
        )
        limit = scorer.builder.max_passage_tokens
        own = deal([estimate_tokens(each, limit) for each in lists], world.size)[world.rank]
        prompts = [scorer.encode(lists[place], with_answer=with_answer) for place in own]
        passes = [
            Pass(
                [lists[own[i]] for i in taken], [prompts[i] for i in taken], [own[i] for i in taken]
            )
            for taken in scorer.backbone.passes(prompts)
        ]
        needed = int(world.max(torch.tensor(len(passes)))) if world.is_sharded else 1
        if len(passes) < needed:
            spare = lists[0].top(2)
            idle = Pass([spare], [scorer.encode(spare, with_answer=with_answer)], [])
            passes += [idle] * (needed - len(passes))
        return passes

    def _losses(self, batch: Pass) -> dict[str, Tensor]:
        scores = self._scorer.score(batch.prompts)
        targets = targets_of(batch.lists, scores.values.device)
        if self._propensity is not None and batch.places and self._learner.sees_shuffled_lists:
            self._propensity.observe(scores.values.detach(), targets.mask)
        terms = self._objective(scores.values, targets)
        if self._lm_weight:
            lm = scores.values.new_zeros(()) if scores.answer_loss is None else scores.answer_loss
            terms["lm"] = self._lm_weight * lm
        return terms | {"loss": sum(terms.values())}

    def _require_finite(self, value: float, name: str) -> None:
        if not math.isfinite(value):
            raise NonFiniteError(f"The {name} is {value} at step {self._number + 1}")


class _Schedule(LambdaLR):
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """A run that is resumed for longer must not take a step at the rate that it ended with."""
        super().load_state_dict(state_dict)
        for group, factor in zip(self.optimizer.param_groups, self.lr_lambdas, strict=True):
            group["lr"] = group["initial_lr"] * factor(self.last_epoch)


def adamw_with_cosine_decay(module: LightningModule, settings: OptimSettings, lr: float) -> Any:
    trainer, weights = module.trainer, [each for each in module.parameters() if each.requires_grad]
    groups = [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
    ]
    # Lightning leaves a fused optimiser's fp16 gradients scaled, which would defeat clipping.
    optimizer = {
        "adamw": partial(AdamW, fused=trainer.precision != "16-mixed"),
        "adamw_8bit": bitsandbytes().optim.AdamW8bit,
        "paged_adamw": bitsandbytes().optim.PagedAdamW32bit,
        "paged_adamw_8bit": bitsandbytes().optim.PagedAdamW8bit,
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

    return [optimizer], [{"scheduler": _Schedule(optimizer, factor), "interval": "step"}]
