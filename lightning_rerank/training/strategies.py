"""Lightning's strategy for each kind of world. All of them write the same checkpoint."""

from collections.abc import Mapping
from typing import Any

from lightning import Trainer
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy, Strategy
from torch.optim import Optimizer

from lightning_rerank.distributed.sharding import shard, sliced_like, whole
from lightning_rerank.distributed.world import World
from lightning_rerank.errors import InputError
from lightning_rerank.model.attention.packed import PACKABLE


def world_of(trainer: Any) -> World:
    """Refuses a Trainer that cannot run a reranker."""
    strategy, device = trainer.strategy, trainer.strategy.root_device
    if trainer.precision not in ("32-true", "bf16-mixed", "16-mixed"):
        raise InputError(
            f"precision={trainer.precision!r}: scores and trained weights must stay in fp32, as "
            'half precision ties them. Use "bf16-mixed", "16-mixed" or "32-true".'
        )
    if averaging := [
        each for each in trainer.callbacks if "WeightAveraging" in str(type(each).__mro__)
    ]:
        raise InputError(
            f"{type(averaging[0]).__name__} copies a module before our weights load, "
            "so it cannot average them"
        )
    if isinstance(strategy, SingleDeviceStrategy):
        return World(device)
    if not isinstance(strategy, DDPStrategy) or strategy.handles_gradient_accumulation:
        raise InputError(
            f"{type(strategy).__name__} cannot run a reranker. Use DDP or, to shard the weights, "
            f"{__name__}.ShardedStrategy."
        )
    if strategy._ddp_kwargs.get("static_graph"):
        raise InputError(
            "static_graph=True cannot serve batches that differ in their number of passes"
        )
    if isinstance(strategy, ShardedStrategy) and strategy._start_method != "popen":
        raise InputError(
            "ShardedStrategy cannot hand its weights back from spawned ranks: use a script"
        )
    kind: Any = "fsdp" if isinstance(strategy, ShardedStrategy) else "ddp"
    return World(device, kind, trainer.global_rank, trainer.world_size, trainer.num_nodes)


def choose_strategy(learner: Any) -> Strategy:
    if learner.world.strategy == "single":
        kind = learner.world.device.type
        return SingleStrategy(kind if kind == "cpu" else f"{kind}:0")
    if learner.world.is_sharded:
        return ShardedStrategy()
    # A model with experts or a vision tower, or a user's loss, may leave weights out of a pass.
    is_dense = learner.backbone.model.config.model_type in PACKABLE
    may_skip = not is_dense or bool(list(learner.objective.parameters()))
    return ReplicatedStrategy(find_unused_parameters=may_skip)


class _StaysOnDevice(Strategy):
    """Lightning's teardown would copy each rank's weights and optimiser into the host's memory."""

    def teardown(self) -> None:
        assert self.accelerator is not None
        self.precision_plugin.teardown()
        self.accelerator.teardown()
        self.checkpoint_io.teardown()


class SingleStrategy(SingleDeviceStrategy, _StaysOnDevice):
    """One process, on one device."""


class ReplicatedStrategy(DDPStrategy, _StaysOnDevice):
    """Each rank has the whole model."""


class ShardedStrategy(DDPStrategy, _StaysOnDevice):
    """DDP's process group, with FSDP2 in place of its wrapper.

    Lightning's FSDPStrategy is FSDP1 and refuses CPUs. Its ModelParallelStrategy saves the frozen
    weights too, in checkpoints that no other strategy opens.
    """

    @property
    def _learner(self) -> Any:
        return self.lightning_module.learner  # type: ignore[union-attr]

    def setup(self, trainer: Trainer) -> None:
        if trainer.state.fn == "fit":
            super().setup(trainer)
        else:  # DDP would go on to broadcast the weights, which are slices by then.
            self.accelerator.setup(trainer)  # type: ignore[union-attr]
            self.model_to_device()

    def model_to_device(self) -> None:
        learner = self._learner
        shard(learner.backbone, learner.objective, learner.world)
        super().model_to_device()

    def configure_ddp(self) -> None:
        pass

    def lightning_module_state_dict(self) -> dict[str, Any]:
        return whole(super().lightning_module_state_dict(), self._learner.world)

    def optimizer_state(self, optimizer: Optimizer) -> dict[str, Any]:
        return whole(super().optimizer_state(optimizer), self._learner.world)

    def load_optimizer_state_dict(self, checkpoint: Mapping[str, Any]) -> None:
        (optimizer,), (saved,) = self.optimizers, checkpoint["optimizer_states"]
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        state = {
            index: {name: sliced_like(weights[index], value) for name, value in values.items()}
            for index, values in saved["state"].items()
        }
        optimizer.load_state_dict(saved | {"state": state})
