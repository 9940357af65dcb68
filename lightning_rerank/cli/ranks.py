"""Running a command on each of a job's processes."""

import logging
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from lightning_rerank.cli.process import set_up_process
from lightning_rerank.settings.training import TrainerSettings

if TYPE_CHECKING:
    from lightning_rerank.distributed.world import World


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
