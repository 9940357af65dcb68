"""What a training run writes into its folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from lightning_rerank.disk import Draft, Ledger, publish, scratch
from lightning_rerank.errors import InputError
from lightning_rerank.model.files import SPEC_FILE

BEST_MODEL, LAST_MODEL = "model", "checkpoints/last"
CHECKPOINT, PREVIOUS_CHECKPOINT = "checkpoints/last.ckpt", "checkpoints/previous.ckpt"
DAMAGED_CHECKPOINT = "checkpoints/damaged.ckpt"
BEST_FILE = "checkpoints/best.json"
LOG_FILE, PROPENSITY_FILE = "logs/metrics.csv", "propensity.json"

WriteFolder = Callable[[Path], None]


class RunFiles:
    """Only the first rank may write."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.folder = ledger.folder

    @classmethod
    def at(cls, folder: "str | Path | RunFiles") -> "RunFiles":
        if isinstance(folder, RunFiles):
            return folder
        return cls(Ledger(Path(folder).expanduser(), "train", by_content=False))

    def require_new(self, name: str, trainer: Any) -> None:
        """A fit that starts afresh must not replace what an earlier one saved."""
        if (
            not (trainer.ckpt_path or trainer.global_step or trainer.fast_dev_run)
            and (self.folder / name).exists()
        ):
            raise InputError(
                f"{self.folder} already holds a run. "
                "Resume it with ckpt_path=, or choose another folder."
            )

    @contextmanager
    def adding(self, model: str = "") -> Iterator[Path]:
        """A scratch folder, whose files then join the run's, and replace the folder `model`."""
        with scratch(self.folder) as draft:
            yield draft
            outdated = [name for name in self.ledger.files() if name.startswith(f"{model}/")]
            publish({self.ledger: Draft(draft, outdated)}, marker=f"{model}/{SPEC_FILE}")

    def save_last(self, write_model: WriteFolder) -> None:
        with self.adding(LAST_MODEL) as draft:
            write_model(draft / LAST_MODEL)

    def save_best(
        self, write_model: WriteFolder, write_results: WriteFolder, validated: dict[str, Any]
    ) -> None:
        with self.adding(BEST_MODEL) as draft:
            write_model(draft / BEST_MODEL)
            write_results(draft)
            (draft / BEST_FILE).parent.mkdir()
            (draft / BEST_FILE).write_bytes(msgspec.json.encode(validated))

    @property
    def has_best(self) -> bool:
        return (self.folder / BEST_MODEL / SPEC_FILE).exists()

    def read_best(self) -> dict[str, Any] | None:
        """The step and the validation scores of the weights in `model/`, if they are known."""
        try:
            return msgspec.json.decode((self.folder / BEST_FILE).read_bytes(), type=dict)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
