"""`lightning-rerank COMMAND [overrides]`, which `train.py` and `evaluate.py` also call."""

import argparse
import gc
import logging
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import TypeVar

import hydra
from hydra.errors import CompactHydraException
from omegaconf import DictConfig

from lightning_rerank.cli.config import register_defaults
from lightning_rerank.cli.overrides import SweepJob, for_hydra, sweep_job
from lightning_rerank.cli.process import restart_with_lean_heap, set_up_process
from lightning_rerank.errors import RerankError
from lightning_rerank.settings.base import CONF

T = TypeVar("T")

_HYDRA_COMMANDS = ("train", "evaluate")
COMMANDS = (*_HYDRA_COMMANDS, "prepare", "compare", "export")

register_defaults()

log = logging.getLogger(__name__)


def main() -> None:
    parser = argparse.ArgumentParser(
        "lightning-rerank",
        description="Train and evaluate LLM listwise rerankers.",
        epilog="`lightning-rerank COMMAND --help` lists the options.",
    )
    parser.add_argument("command", choices=COMMANDS)
    command = parser.parse_args(sys.argv[1:2]).command
    run(command, sys.argv[2:])


def run(command: str, arguments: Sequence[str]) -> None:
    """Heavy libraries load only once Hydra has found the overrides good."""
    if command not in _HYDRA_COMMANDS:
        _or_exit(partial(_main_of(command), arguments))
        return
    if command == "train":
        restart_with_lean_heap()
    arguments = sys.argv[1:] = _or_exit(partial(for_hydra, arguments))

    @hydra.main(str(CONF), command, version_base="1.3")
    def one_job(config: DictConfig) -> None:
        job = sweep_job(arguments)
        work = partial(_main_of(command), config, job)
        if job:
            _or_go_on(work, job)
        else:
            _or_exit(work)

    one_job()


def _main_of(command: str) -> Callable[..., None]:
    set_up_process()
    return import_module(f"lightning_rerank.cli.{command}").main


def _or_exit(work: Callable[[], T]) -> T:
    try:
        return work()
    except (RerankError, OSError) as error:
        if os.environ.get("HYDRA_FULL_ERROR"):
            raise
        sys.exit(f"Error: {error}")


def _or_go_on(work: Callable[[], None], job: SweepJob) -> None:
    """Hydra runs the other jobs, and then reports the first that failed."""
    try:
        work()
        return
    except Exception as error:
        is_expected = isinstance(error, RerankError | OSError)
        failure = f"Error in {job.name}: {error}"
        log.error(failure, exc_info=not is_expected)
    finally:
        gc.collect()  # A trainer's cycles hold its model.
    # Raised apart from its cause, whose frames Hydra would keep, with the model in them.
    raise CompactHydraException(
        f"{failure}\nA rerun without overwrite=true does only the failed jobs."
    )
