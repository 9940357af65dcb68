"""A command's processes: their heap, their logging, and running on each rank."""

import logging
import os
import platform
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from lightning_rerank.settings.run import TrainerSettings

if TYPE_CHECKING:
    from lightning_rerank.distributed.world import World

LEAN_HEAP = {
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
    # oneDNN and torch each keep 1,024 kernels on that heap, and a step uses under a hundred.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128",
    "LRU_CACHE_CAPACITY": "128",
}


# Keeps glibc's heap from fragmenting, which costs CPU training a sixth of its memory. Aligning a
# tensor leaves slivers beside it. glibc's thread cache hands them to autograd's small, long-lived
# objects, and the tensor's space can then never be merged and reused. The cache can be turned off
# only before a process starts.


def restart_with_lean_heap() -> None:
    """Leaves alone a user's own tunables, and a debugger or notebook that runs the script."""
    options, command = sys.orig_argv[1 : -len(sys.argv)], sys.orig_argv[-len(sys.argv) :]
    is_script = command == sys.argv and set(options) <= {"-u"}
    if is_script and "GLIBC_TUNABLES" not in os.environ and platform.libc_ver()[0] == "glibc":
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], LEAN_HEAP | os.environ)


class _Stderr(logging.Handler):
    """Looks the stream up for each message, as a progress bar swaps it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def set_up_process(rank: int | None = None) -> None:
    """Only the first rank speaks. Until ranks meet, a launcher's variables say which that is."""
    if rank is None:
        rank = int(os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or 0)
    log = logging.getLogger("lightning_rerank")
    log.handlers, log.propagate = [_Stderr()], False
    log.setLevel(logging.ERROR if rank else logging.INFO)
    # Downloading a model is all that the hub is asked to do.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    # bm25s starts JAX wherever it is installed, and JAX would take three quarters of the GPU.
    os.environ.setdefault("JAX_PLATFORMS", "cpu")


def on_every_rank(work: Callable[["World"], None], settings: TrainerSettings) -> None:
    # This takes seconds to import, which a mistake in the settings or the data should not cost.
    from lightning_rerank.distributed.launch import launch

    _quieten_lightning()
    job = OmegaConf.select(HydraConfig.get(), "job.num")  # type: ignore[arg-type]
    launch(partial(_as_rank, work, job), settings, job)


def _as_rank(work: Callable[["World"], None], job: int | None, world: "World") -> None:
    from transformers.utils.logging import disable_progress_bar

    set_up_process(world.rank)
    _quieten_lightning()
    if not world.is_first:
        disable_progress_bar()
    if not world.agree(job):  # A launcher's ranks each go through the sweep by themselves.
        raise SystemExit("Error: a job failed or was skipped on some of the ranks only")
    work(world)


def _quieten_lightning() -> None:
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in (
        "The number of training batches",  # An epoch may be shorter than the logging interval.
        "FSDP2-wrapped module .* returned a view",  # Scorers never change logits in place.
        "†",  # A run prints its caveats beside its figures.
        "Experiment logs directory",
        "The `srun` command is available",
        r".*isinstance\(treespec, LeafSpec\)",
    ):
        warnings.filterwarnings("ignore", message)
