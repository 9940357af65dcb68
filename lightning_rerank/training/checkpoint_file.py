"""`checkpoints/last.ckpt`: written whole or not at all, and read without running code."""

import logging
import os
import zlib
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch
from lightning import Trainer
from lightning.pytorch.plugins import TorchCheckpointIO

from lightning_rerank.disk import replacing
from lightning_rerank.distributed.world import World
from lightning_rerank.errors import InputError, first_line
from lightning_rerank.training.run_files import (
    CHECKPOINT,
    DAMAGED_CHECKPOINT,
    PREVIOUS_CHECKPOINT,
    RunFiles,
)

FORMAT_VERSION = 2

log = logging.getLogger(__name__)


class CheckpointFile(TorchCheckpointIO):
    """Lightning's own would hold a second copy in memory, and a third in the temporary folder."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        try:
            with replacing(Path(path)) as partial, partial.open("wb") as file:
                torch.save(checkpoint, file)
                file.flush()
                os.fsync(file.fileno())
        except (OSError, RuntimeError) as error:  # torch wraps the file's error in its own.
            cause = error.__context__ if isinstance(error.__context__, OSError) else error
            raise OSError(f"Cannot write {path} ({cause}). Any earlier one is whole.") from error

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return read_checkpoint(Path(path))


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Tensors are mapped, not read, so a node's ranks share them."""
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
    except (OSError, RuntimeError, UnpicklingError) as error:
        raise InputError(f"Cannot resume from {path}: {first_line(error)}") from error
    return checkpoint


def upgrade(checkpoint: dict[str, Any]) -> None:
    """Readies it for Lightning to restore, in place."""
    if (version := checkpoint["format_version"]) > FORMAT_VERSION:
        raise InputError(f"The checkpoint has format version {version}: upgrade lightning-rerank")
    loop, step = checkpoint.get("loops", {}).get("fit_loop", {}), checkpoint["global_step"]
    batches = loop.get("epoch_loop.batch_progress")
    if version == 1:  # One long epoch, under manual optimisation.
        checkpoint["state_dict"] = {f"learner.{k}": v for k, v in checkpoint["state_dict"].items()}
        batches.update(
            total=dict.fromkeys(batches["total"], step),
            current=dict.fromkeys(batches["current"], 0),
            is_last_batch=False,
        )
        steps = loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"]
        steps["total"] = {"ready": step, "completed": step}
    elif batches and batches["total"]["ready"] > batches["total"]["processed"]:
        # It was saved as a batch began. Lightning would count that batch twice, or not at all.
        for counts in (batches["total"], batches["current"]):
            counts.update(dict.fromkeys(counts, counts["processed"]))
        batches["is_last_batch"] = False


def save_checkpoint(trainer: Trainer, files: RunFiles, world: World) -> None:
    """The last one becomes the previous only once its successor is whole."""
    last, previous = (files.folder / name for name in (CHECKPOINT, PREVIOUS_CHECKPOINT))
    draft = last.with_name(f".{last.name}.new")

    def make_room() -> None:
        files.ledger.claim([CHECKPOINT, PREVIOUS_CHECKPOINT])
        previous.unlink(missing_ok=True)  # So that the disk never holds three.

    def move_in() -> None:
        if last.exists():
            last.replace(previous)
        draft.replace(last)

    world.on_first(make_room)
    trainer.save_checkpoint(draft, weights_only=False)
    world.on_first(move_in)


def restore_checkpoint(files: RunFiles) -> None:
    """Leaves the newest intact checkpoint as `last.ckpt`."""
    last, previous = files.folder / CHECKPOINT, files.folder / PREVIOUS_CHECKPOINT
    if is_intact(last):
        return
    if not is_intact(previous):
        raise InputError(
            f"Cannot resume from {last}: it is damaged, and no earlier checkpoint is intact. Train "
            f"on in another output_dir= with checkpoint={last.with_suffix('')}, or start over "
            "with overwrite=true."
        )
    files.ledger.claim([CHECKPOINT, DAMAGED_CHECKPOINT])
    if last.exists():  # A kill may come between the two renames of a save.
        kept = last.replace(files.folder / DAMAGED_CHECKPOINT)
        log.warning(f"{last} is damaged, and is now {kept.name}. Going on from {previous.name}.")
    previous.replace(last)


def is_intact(checkpoint: Path) -> bool:
    """A checkpoint is a zip file with checksums, which torch does not compare when it maps one."""
    try:
        with ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except (FileNotFoundError, BadZipFile, EOFError, ValueError, RuntimeError, zlib.error):
        return False
