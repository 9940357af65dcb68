"""A job's Weights & Biases run. Trouble with the service never stops the job."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import wandb

from lightning_rerank.cli.config_file import ConfigFile
from lightning_rerank.errors import InputError, first_line, in_one_line
from lightning_rerank.settings.run import LoggerSettings

_SETTINGS = {
    "init_timeout": 30,
    "finish_timeout": 120,
    "console": "off",  # Messages may quote the data.
    "save_code": False,
}
_SLOWEST_UPLOAD = 10**6  # Bytes a second.
_LEAST_UPLOAD, _LONGEST_UPLOAD = 60, 7200  # Seconds. The other ranks wait for three hours.

log = logging.getLogger(__name__)


@contextmanager
def wandb_run(
    settings: LoggerSettings,
    folder: Path,
    config: ConfigFile,
    *,
    group: str | None = None,
    resumed_id: str | None = None,
) -> Iterator[wandb.Run]:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    run_id = resumed_id or uuid4().hex[:12]
    given = {key: value for key, value in settings.options.items() if value is not None}
    options: dict[str, Any] = {"name": folder.name, "group": group, "id": run_id} | given
    options |= {"dir": folder, "config": config.values | {"choices": config.choices}}
    options["settings"] = _SETTINGS | given.get("settings", {})
    options.setdefault("resume", "allow" if resumed_id else None)
    try:
        with _start(options) as run:  # Finishes it with its exit code.
            yield run
    finally:
        wandb.teardown()  # It would hand this job's mode and folder on to a sweep's next.


@contextmanager
def uploading_model(run: wandb.Run, folder: Path) -> Iterator[None]:
    """Waits at the end for as long as its size needs, where `finish_timeout` would cut it off."""
    artifact = None
    with _only_warning(folder):
        artifact = run.log_artifact(str(folder), f"model-{run.id}", "model")
    yield
    if artifact is not None and not (run.offline or run.disabled):
        with _only_warning(folder):
            artifact.wait(min(_LEAST_UPLOAD + artifact.size // _SLOWEST_UPLOAD, _LONGEST_UPLOAD))


@contextmanager
def _only_warning(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # wandb's failed requests have no common class.
        log.warning(f"W&B has not confirmed the upload of {folder}: {first_line(error)}")


def _start(options: dict[str, Any]) -> wandb.Run:
    stdin, sys.stdin = sys.stdin, io.StringIO()  # At a terminal, it would wait for a key for ever.
    try:
        return wandb.init(**options)
    except (wandb.Error, TimeoutError) as error:
        reason = first_line(error)
    except (TypeError, ValueError) as error:
        raise InputError(f"logger.options: {in_one_line(error)}") from error
    finally:
        sys.stdin = stdin
    log.warning(f"W&B is offline for this run ({reason}). Upload it later with `wandb sync`.")
    wandb.teardown()  # The failed attempt still holds the id.
    options["mode"] = "offline"
    try:
        return wandb.init(**options)
    except wandb.Error as error:
        raise InputError(f"logger.options: {error}") from error
