"""The one rule for reuse: stored work stands only while all that determines it is unchanged."""

from hashlib import blake2b
from pathlib import Path
from typing import Self

import msgspec

from lightning_rerank.errors import InputError

BASIS_FILE = ".basis.json"
_ADVICE = "Choose another output_dir=, or replace it with overwrite=true."

# Inputs that are looked up by name.
LISTS = "the training or validation lists"
BASE_FILES, BASE_ON_THE_HUB = "the base model's files", "the base model's files on the hub"
CHECKPOINT_FILES = "the checkpoint's files"
FINAL_MODEL = "the files that training ended with"


class Basis(msgspec.Struct, frozen=True):
    """What a training run or an evaluation rests on."""

    settings: dict[str, str] = {}
    """Values as users type them, by dotted key."""
    inputs: dict[str, str] = {}
    """Digests of content, by what a message calls it. Paths and times of change do not count."""

    def __or__(self, other: Self) -> Self:
        return type(self)(self.settings | other.settings, self.inputs | other.inputs)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        try:
            return msgspec.json.decode((folder / BASIS_FILE).read_bytes(), type=cls)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            return cls()

    def write(self, folder: Path) -> None:
        (folder / BASIS_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(self)))

    def require_of(self, saved: Self, folder: Path, advice: str = _ADVICE) -> None:
        """Refuses the work in `folder`, unless it rests on all that this does."""
        changes = [
            f"{key} was {saved.settings.get(key, 'unset')}, not {value}"
            for key, value in sorted(self.settings.items())
            if saved.settings.get(key, "unset") != value
        ] or [
            f"{name} have changed"
            for name, value in self.inputs.items()
            if saved.inputs.get(name) != value
        ]
        if changes:
            raise InputError(f"{folder} already holds a run, but {'; '.join(changes)}. {advice}")


def source_of(key: str) -> str:
    """The input that is the user's own code for a key, such as `loss`."""
    return f"the {key}'s source files"


def predates_final_model(evaluation: Path, run: Path) -> bool:
    """Whether a run's `model/` was evaluated, and training then went on to a better one."""
    final = (Basis.read(run) or Basis()).inputs.get(FINAL_MODEL)
    evaluated = (Basis.read(evaluation) or Basis()).inputs.get(CHECKPOINT_FILES)
    return bool(final and evaluated) and evaluated != final


def digest(*values: object) -> str:
    return blake2b(msgspec.msgpack.encode(values), digest_size=16).hexdigest()
