"""`lightning-rerank COMMAND [overrides]`, which `train.py` and `evaluate.py` also call."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import hydra
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig

from lightning_rerank.cli.heap import restart_with_lean_heap
from lightning_rerank.errors import RerankError

COMMANDS = ("train", "evaluate")

_PATH_KEYS = {
    *(
        "checkpoint",
        "run",
        "name",
        "output_dir",
        "model.name",
        "loss.propensity",
        "loss.ips.reference",
    ),
    *("data.train", "data.val", "data.test", "data.qrels"),
}
_PACKAGE = Path(__file__).parents[1]
# The wheel carries the configs inside the package. A clone has them beside it.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def main() -> None:
    parser = argparse.ArgumentParser(
        "lightning-rerank",
        description="Train and evaluate LLM listwise rerankers.",
        epilog="`lightning-rerank COMMAND --help` lists the overrides.",
    )
    parser.add_argument("command", choices=COMMANDS)
    command = parser.parse_args(sys.argv[1:2]).command
    run(command, sys.argv[2:])


def run(command: str, arguments: Sequence[str]) -> None:
    """Heavy libraries load only once Hydra has found the overrides good."""
    if command == "train":
        restart_with_lean_heap()

    @hydra.main(str(CONF), command, version_base="1.3")
    def job(config: DictConfig) -> None:
        _set_up_output()
        try:
            import_module(f"lightning_rerank.cli.{command}").main(config)
        except (RerankError, OSError) as error:
            if os.environ.get("HYDRA_FULL_ERROR"):
                raise
            sys.exit(f"Error: {error}")

    sys.argv[1:] = map(_quote_path, arguments)
    job()


def _quote_path(argument: str) -> str:
    """Hydra's grammar takes a path with `~`, brackets or accents only in quotes."""
    key, _, value = argument.partition("=")
    is_hydras = value in ("", "null") or value[0] in "'\"" or "," in value
    if key not in _PATH_KEYS or is_hydras:
        return argument
    return f"{key}={QuotedString(value, Quote.single).with_quotes()}"


class _Stderr(logging.Handler):
    """Looks the stream up for each message, as a progress bar swaps it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def _set_up_output() -> None:
    log = logging.getLogger("lightning_rerank")
    log.handlers, log.propagate = [_Stderr()], False
    log.setLevel(logging.INFO)
    # Downloading a model is all that the hub is asked to do.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
