"""FSDP2: each rank keeps a slice of every weight, and they gather a layer when it is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

from lightning_rerank.distributed.world import World
from lightning_rerank.errors import RerankError
from lightning_rerank.model.backbone import Backbone
from lightning_rerank.prompt.prompt import Prompt


def shard(backbone: Backbone, loss: nn.Module | None, world: World) -> None:
    """Moves a layer at a time to the device, which never holds the whole model."""
    if isinstance(backbone, FSDPModule):  # By an earlier Trainer.
        return
    mesh = init_device_mesh(world.device.type, (world.size,))
    policy = MixedPrecisionPolicy(backbone.hardware.dtype, torch.float32, cast_forward_inputs=False)
    for unit in (*backbone.layers, backbone):
        fully_shard(unit, mesh=mesh, mp_policy=policy)
    if loss is not None and list(loss.parameters()):
        fully_shard(loss, mesh=mesh)


def whole(values: Any, world: World) -> Any:
    """Gathers the slices in any nest of tensors. Only the first rank keeps them, on its CPU."""

    def gather(tensor: DTensor) -> Tensor | None:
        full = tensor.full_tensor().detach()
        return full.cpu() if world.is_first else None

    return apply_to_collection(values, DTensor, gather) if world.is_sharded else values


def whole_values(values: Tensor) -> Any:
    """As Python numbers, on every rank."""
    return (values.full_tensor() if isinstance(values, DTensor) else values).tolist()


def sliced_like(weight: Tensor, value: Tensor) -> Tensor:
    if not isinstance(weight, DTensor) or value.shape != weight.shape:
        return value
    return distribute_tensor(value, weight.device_mesh, weight.placements, src_data_rank=None)


@contextmanager
def in_lockstep(backbone: Backbone, world: World) -> Iterator[None]:
    """A sharded pass needs every rank, so one that is done takes idle passes until all are."""
    if not backbone.is_sharded:
        yield
        return

    def announce(*_: Any) -> None:
        world.any(True)

    def idle() -> None:
        with torch.no_grad():
            while world.any(False)[0]:
                backbone([Prompt(size=1, tokens=(0,))], [0])
        # With no backward pass, FSDP keeps its copy of the outer weights, past their next update.
        backbone.reshard()  # type: ignore[operator]

    try:
        with backbone.register_forward_pre_hook(announce, prepend=True):
            yield
    except RerankError:
        idle()  # The others must get far enough to hear of it.
        raise
    idle()
