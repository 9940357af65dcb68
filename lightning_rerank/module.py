"""The LightningModule."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule

from lightning_rerank.data.lists import RankingList, Run
from lightning_rerank.scorers import GivenScorer
from lightning_rerank.settings.run import DEFAULTS
from lightning_rerank.training import checkpoint_file
from lightning_rerank.training.learner import Learner
from lightning_rerank.training.objective import DEFAULT_LOSS, GivenLoss
from lightning_rerank.training.step import Step, adamw_with_cosine_decay
from lightning_rerank.training.validation import Validation


class RerankerModule(LightningModule):
    """A language model that learns to rank. By default it trains as DebiasFirst, with LoRA.

    Args:
        model: A causal LM or, with no `scorer`, a reranker to train on from. A folder or hub name.
        scorer: "first", "set", "generate", or a `Scorer`.
        loss: A name in `conf/loss`, any `(scores, targets) -> scalar`, or the keys under `loss`.
        schedule: How validation ranks the top `depth` of a list: a name, keys, or a `Schedule`.
        metrics: What is logged as `val/<name>`, and as `val/<name>_shuffled`.
        seed: None is that of `seed_everything`, or 0.
        options: `optimizer`, `lm_weight`, `propensity`, `max_passage_tokens`, and any key under
            `model` or `optim`, such as `lora={"r": 8}`, `quantization="nf4"` or `warmup=0.1`.
    """

    def __init__(
        self,
        model: str | Path,
        *,
        scorer: GivenScorer | None = None,
        loss: GivenLoss = DEFAULT_LOSS,
        lr: float = DEFAULTS.optim.lr,
        schedule: Any = DEFAULTS.schedule.name,
        depth: int = DEFAULTS.depth,
        metrics: Sequence[str] = (DEFAULTS.monitor,),
        seed: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.learner = Learner(model, scorer, loss, lr, schedule, depth, metrics, seed, options)
        self.save_hyperparameters(self.learner.hyperparameters)

    def setup(self, stage: str) -> None:
        self.learner.set_up(self.trainer, is_fit=stage == "fit")

    def configure_optimizers(self) -> Any:
        return adamw_with_cosine_decay(self, self.learner.optim, self.hparams["lr"])

    def training_step(self, lists: list[RankingList], batch_idx: int) -> dict[str, Any]:
        """The lists may need several passes. Lightning takes the backward pass of the last."""
        trainer, batches = self.trainer, self.trainer.accumulate_grad_batches
        if batch_idx % batches == 0:
            trainer.optimizers[0].zero_grad()
        self._step = step = Step(self.learner, lists, trainer.fit_loop.total_batch_idx)
        loss = step.run(backward=lambda part: trainer.strategy.backward(part / batches, None))
        self.log_dict({f"train/{name}": each for name, each in step.totals.items()}, batch_size=1)
        return {**step.totals, "loss": loss}

    def optimizer_zero_grad(self, *_: Any, **__: Any) -> None:
        """Lightning calls this after `training_step`, which would lose the earlier passes."""

    def backward(self, loss: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        with torch.autocast(self.device.type, enabled=False):
            loss.backward(*args, **kwargs)
        self._step.after_backward()

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        """The Trainer's `gradient_clip_val` takes the place of `max_grad_norm`."""
        norm = self._step.clip_gradients(optimizer, gradient_clip_val, gradient_clip_algorithm)
        self.log_dict({"train/lr": optimizer.param_groups[0]["lr"], "train/grad_norm": norm})

    def on_validation_epoch_start(self) -> None:
        self.validation = Validation.of(self.learner, self.trainer, "val")

    def validation_step(self, lists: list[RankingList], batch_idx: int) -> None:
        self.validation.add(lists)

    def on_validation_epoch_end(self) -> None:
        self.log_dict(self.validation.logged("val"), sync_dist=True)

    def on_test_epoch_start(self) -> None:
        self.validation = Validation.of(self.learner, self.trainer, "test")

    def test_step(self, lists: list[RankingList], batch_idx: int) -> None:
        self.validation.add(lists)

    def on_test_epoch_end(self) -> None:
        self.log_dict(self.validation.logged("test"), sync_dist=True)

    def predict_step(self, lists: list[RankingList], batch_idx: int) -> Run:
        """Scores by qid and then by docid, best first."""
        return Validation.of(self.learner, self.trainer, "test").rerank(lists)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["format_version"] = checkpoint_file.FORMAT_VERSION

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint_file.upgrade(checkpoint)

    def save_pretrained(self, folder: str | Path) -> None:
        """Writes a model folder for `Reranker`. Every rank must call it."""
        self.learner.save(Path(folder).expanduser())
