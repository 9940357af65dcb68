"""Starting a job's ranks through Lightning, or joining those that torchrun or SLURM started."""

import gc
import multiprocessing
import os
import sys
import traceback
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from multiprocessing.queues import SimpleQueue
from typing import Any, NoReturn

import psutil
import torch
import torch.distributed as dist
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.fabric.strategies import DDPStrategy
from torch.multiprocessing import ProcessExitedException, ProcessRaisedException

from lightning_rerank.distributed.world import World, on_sigterm
from lightning_rerank.errors import InputError, Interrupted, RerankError
from lightning_rerank.model.hardware import choose_device
from lightning_rerank.settings.run import TrainerSettings

Work = Callable[[World], None]

# A rank may wait long for another's queries. One that dies is noticed by whoever started it.
_TIMEOUT = timedelta(hours=3)
# Ranks that share an error end together, but for the first one's closing of its W&B run.
_FAILING_TOGETHER = timedelta(minutes=3)
_FIRST_SPECIAL_STEP = 0xFFFFFFF0  # SLURM's ids for a batch script's step, and for salloc's shell.


def launch(work: Work, settings: TrainerSettings, job: int | None = None) -> None:
    """Calls `work`, which must pickle, on each rank. `job` is its number in a sweep.

    Our own ranks are new processes for each job, so one that fails cannot harm a sweep's next.
    """
    device = choose_device(settings.accelerator)
    cluster, devices, nodes = _find_ranks(settings, device)
    if devices * nodes == 1 and settings.strategy == "auto":
        work(World(device, cluster=LightningEnvironment()))
        return
    if device.type == "mps":
        raise InputError("Apple's GPU runs one process only: use trainer=auto")
    if device.type == "cuda" and devices > (visible := torch.cuda.device_count()):
        raise InputError(f"{devices} ranks on a node need as many GPUs, but {visible} are visible")

    is_ours = isinstance(cluster, LightningEnvironment)
    strategy = DDPStrategy(
        cluster_environment=cluster,
        process_group_backend=_choose_backend(device, settings),
        start_method="spawn" if is_ours else "popen",
        timeout=_TIMEOUT,
    )
    fabric = Fabric(accelerator=device.type, strategy=strategy, devices=devices, num_nodes=nodes)
    if is_ours:
        _spawn(fabric, work, settings)
        return
    try:
        fabric.launch(partial(_join, work, settings))
    except Exception as error:
        if isinstance(error, RerankError) and job is not None and _all_failed(job):
            raise  # The sweep can go on to its next job.
        print(f"Error: {_as_message(error)}", file=sys.stderr)
        _leave()


def _choose_backend(device: torch.device, settings: TrainerSettings) -> str:
    if device.type != "cuda":
        return "gloo"
    if dist.is_nccl_available():
        return "nccl"
    if settings.strategy == "fsdp":
        raise InputError("trainer=fsdp needs NCCL, which torch lacks on Windows: use trainer=ddp")
    return "gloo"


def _all_failed(job: int) -> bool:
    """Asks the group's store, as the other ranks may be in the middle of a collective."""
    group: Any = dist.group.WORLD
    keys = [f"failed/{job}/{rank}" for rank in range(group.size())]
    try:
        group.get_group_store().set(keys[group.rank()], "")
        group.get_group_store().wait(keys, _FAILING_TOGETHER)
    except dist.DistError:
        return False
    return True


def _find_ranks(
    settings: TrainerSettings, device: torch.device
) -> tuple[ClusterEnvironment, int, int]:
    """Who starts the ranks, how many there are on a node, and how many nodes."""
    cluster: ClusterEnvironment
    if TorchElasticEnvironment.detect():
        cluster, devices = TorchElasticEnvironment(), int(os.environ["LOCAL_WORLD_SIZE"])
    elif _is_one_of_sruns_tasks():
        if "SLURM_NTASKS_PER_NODE" not in os.environ:
            raise InputError("Ask SLURM for --ntasks-per-node=GPUS, and not for --ntasks")
        # Lightning's requeueing would keep checkpoints of its own.
        cluster = SLURMEnvironment(auto_requeue=False)
        devices = _slurm("NTASKS_PER_NODE")
    else:
        nodes = 1 if settings.num_nodes == "auto" else settings.num_nodes
        if nodes > 1 and not {"MASTER_ADDR", "MASTER_PORT", "NODE_RANK"} <= os.environ.keys():
            raise InputError(
                f"trainer.num_nodes={nodes} needs torchrun, srun, or MASTER_ADDR, MASTER_PORT and "
                "NODE_RANK on each node"
            )
        every = torch.cuda.device_count() if device.type == "cuda" else 1
        devices = every if settings.devices == "auto" else settings.devices
        return LightningEnvironment(), devices, nodes

    nodes = cluster.world_size() // devices
    for key, started in (("devices", devices), ("num_nodes", nodes)):
        if getattr(settings, key) not in ("auto", started):
            raise InputError(f"trainer.{key} must be auto or {started}, as the launcher has it")
    return cluster, devices, nodes


def _is_one_of_sruns_tasks() -> bool:
    """Lightning goes by the job's name, and so takes all that runs under salloc for a shell."""
    if not {"SLURM_STEP_ID", "SLURM_NTASKS"} <= os.environ.keys():
        return False
    # A task that is started from `srun --pty bash` inherits the variable, but has no terminal.
    in_a_shell = "SLURM_PTY_PORT" in os.environ and psutil.Process().terminal()
    return _slurm("STEP_ID") < _FIRST_SPECIAL_STEP and _slurm("NTASKS") > 1 and not in_a_shell


def _slurm(name: str) -> int:
    return int(os.environ[f"SLURM_{name}"])


def _join(work: Work, settings: TrainerSettings, fabric: Fabric) -> None:
    strategy: Any = fabric.strategy
    world = World(
        fabric.device,
        "fsdp" if settings.strategy == "fsdp" else "ddp",
        fabric.global_rank,
        fabric.world_size,
        strategy.num_nodes,
        strategy.cluster_environment,
    )
    work(world)
    fabric.barrier()  # The first rank hosts the others' connections.
    # With FSDP's cycles still there, gloo's threads outlive the interpreter and abort its exit.
    gc.collect()


def _spawn(fabric: Fabric, work: Work, settings: TrainerSettings) -> None:
    errors = multiprocessing.get_context("spawn").SimpleQueue()
    had_port = "MASTER_PORT" in os.environ
    stopped = False

    def pass_on() -> None:
        nonlocal stopped
        stopped = True
        for rank in multiprocessing.active_children():
            rank.terminate()

    try:
        with on_sigterm(pass_on):
            fabric.launch(partial(_join_and_report, errors, work, settings))
    except (ProcessExitedException, ProcessRaisedException) as failure:
        if stopped or getattr(failure, "exit_code", None) == Interrupted.EXIT_CODE:
            raise Interrupted from None
        if not errors.empty():  # The other ranks' lost connections follow from it.
            raise errors.get() from None
        raise RerankError(f"A rank failed: {failure}") from None
    finally:
        if not had_port:  # Lightning sets it, but the next job should look for a free one.
            os.environ.pop("MASTER_PORT", None)


def _join_and_report(
    errors: SimpleQueue, work: Work, settings: TrainerSettings, fabric: Fabric
) -> None:
    try:
        _join(work, settings, fabric)
    except Exception as error:
        errors.put(_as_message(error))
        _leave()


def _as_message(error: Exception) -> Exception:
    if isinstance(error, RerankError | OSError):
        return error
    return RerankError(f"A rank failed.\n{traceback.format_exc()}")


def _leave() -> NoReturn:
    """An orderly exit destroys the NCCL group, which hangs while others are in a collective."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1)
