"""`checkpoints/last.ckpt`: written whole or not at all, and read without running code."""

import os
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from lightning.pytorch.plugins import TorchCheckpointIO

from lightning_rerank.disk import replacing
from lightning_rerank.errors import InputError, first_line

FORMAT_VERSION = 1


class CheckpointFile(TorchCheckpointIO):
    """Lightning's own would hold a second copy in memory, and a third in the temporary folder."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        try:
            with replacing(Path(path)) as partial, partial.open("wb") as file:
                torch.save(checkpoint | {"format_version": FORMAT_VERSION}, file)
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
    if (version := checkpoint["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}: upgrade lightning-rerank")
    return checkpoint
