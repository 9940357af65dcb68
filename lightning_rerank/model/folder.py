"""A model folder, on disk or on the hub: weights, tokenizer and `reranker.json`."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import torch
from peft import PeftModel
from transformers import PreTrainedTokenizerBase
from transformers.utils import cached_file

from lightning_rerank.disk import scratch
from lightning_rerank.errors import InputError, RerankError, first_line
from lightning_rerank.model.files import SPEC_FILE
from lightning_rerank.model.loading import BaseModel
from lightning_rerank.model.lora import ADAPTER_FILES
from lightning_rerank.prompt.builder import ChatFrame
from lightning_rerank.settings.base import Count, Precision
from lightning_rerank.settings.run import Quantization

FORMAT_VERSION = 1

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?")
_WITHOUT_SPEC = (
    "A model that was trained elsewhere needs its prompt: use model.name= with scorer.template=, "
    "or Reranker.from_pretrained(name, scorer=..., template=...)."
)


class Grading(msgspec.Struct, frozen=True):
    """A score earns `grades[k]` when k of the thresholds lie below it."""

    grades: list[float]
    thresholds: list[float]


class RerankerSpec(msgspec.Struct, frozen=True, kw_only=True):
    """Everything but the weights that is needed to rank as training did."""

    format_version: int = FORMAT_VERSION
    base_model: str
    revision: str | None
    quantization: Quantization | None = None
    adapter: bool = False
    has_weights: bool = True
    """False if the base model runs as it is."""
    scorer: dict[str, Any]
    chat: ChatFrame
    list_size: Count | None = None
    max_passage_tokens: Count
    precision: Precision = "auto"
    grading: Grading | None = None
    tuned_on: tuple[int, ...] = ()
    """Hashes of the queries that the attention scorer's settings were chosen on."""


class _Version(msgspec.Struct):
    format_version: int


def save_model(
    folder: Path,
    model: Any,
    tokenizer: PreTrainedTokenizerBase,
    spec: RerankerSpec,
    weights: dict[str, torch.Tensor] | None = None,
    files: dict[str, str] | None = None,
) -> None:
    """Makes a new folder, whole or not at all.

    `weights` stand in for the model's own, where those are sharded. `files` are added to it.
    """
    # By default PEFT asks the hub whether the vocabulary has grown.
    options = {"save_embedding_layers": False} if isinstance(model, PeftModel) else {}
    try:
        with scratch(folder.parent) as draft:
            new = draft / folder.name
            if spec.has_weights:
                model.save_pretrained(str(new), state_dict=weights, **options)
            (new / "README.md").unlink(missing_ok=True)  # PEFT's card, with every field blank.
            tokenizer.save_pretrained(new)
            for name, text in (files or {}).items():
                (new / name).write_text(text, encoding="utf-8")
            (new / SPEC_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(spec)) + b"\n")
            for file in new.glob("*.safetensors"):  # They are created for their owner alone.
                shutil.copymode(new / SPEC_FILE, file)
            new.rename(folder)
    except Exception as error:  # On a full disk, the tokenizer raises a bare Exception.
        raise RerankError(f"Cannot save {folder}: {error}") from error


def read_spec(folder: Path) -> RerankerSpec:
    path = folder / SPEC_FILE
    if not path.is_file():
        inner = folder / "model"
        hint = f": did you mean {inner}?" if (inner / SPEC_FILE).is_file() else ""
        raise InputError(f"{folder} is not a run's model folder, as it has no {SPEC_FILE}{hint}")
    text = path.read_text(encoding="utf-8-sig")
    try:
        version = msgspec.json.decode(text, type=_Version).format_version
        if version > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}: upgrade lightning-rerank")
        return msgspec.json.decode(text, type=RerankerSpec)
    except msgspec.MsgspecError as error:
        raise InputError(f"{path}: {error}") from error


def has_spec(name: str | Path) -> bool:
    """Whether it is one of our models, in a folder or on the hub."""
    path, on_hub = Path(name).expanduser(), _HUB_NAME.fullmatch(str(name))
    if on_hub and not path.exists():
        with suppress(OSError):
            return bool(cached_file(on_hub[1], SPEC_FILE, revision=on_hub[2]))
    return (path / SPEC_FILE).is_file()


class ModelFolder(NamedTuple):
    path: Path
    """It holds reranker.json, and the adapter if there is one."""
    spec: RerankerSpec
    name: str
    """The path again, or the hub's name."""
    revision: str | None = None

    @classmethod
    def find(cls, name: str | Path) -> Self:
        """A path that exists comes before a hub name, which may end in `@revision`."""
        path = Path(name).expanduser()
        if isinstance(name, str) and not path.exists() and (on_hub := _HUB_NAME.fullmatch(name)):
            return cls._download(*on_hub.groups())
        if (path / "config.json").is_file() and not (path / SPEC_FILE).exists():
            raise InputError(f"{path} has no {SPEC_FILE}. {_WITHOUT_SPEC}")
        return cls(path, read_spec(path), str(path))

    @classmethod
    def _download(cls, name: str, revision: str | None) -> Self:
        try:
            # The cache keeps each commit's files in a folder of that name.
            path = Path(str(cached_file(name, SPEC_FILE, revision=revision))).parent
            spec = read_spec(path)
            for file in ADAPTER_FILES if spec.adapter else ():
                cached_file(name, file, revision=path.name)
        except OSError as error:
            reason = first_line(error)
            hint = f" {_WITHOUT_SPEC}" if SPEC_FILE in reason else ""
            raise InputError(f"{name} is not a folder, and on the hub: {reason}{hint}") from error
        return cls(path, spec, name, path.name)

    def weights(self) -> BaseModel:
        """An adapter needs its base model. An export or a full fine-tuning has all the weights."""
        if self.spec.adapter or not self.spec.has_weights:
            return BaseModel.find(self.spec.base_model, self.spec.revision)
        return BaseModel.find(self.name, self.revision)
