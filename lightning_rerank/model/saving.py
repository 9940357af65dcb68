"""The `model/` folder: weights, tokenizer and `reranker.json`."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
import torch
from peft import PeftModel
from transformers import PreTrainedTokenizerBase

from lightning_rerank.disk import scratch
from lightning_rerank.errors import InputError, RerankError
from lightning_rerank.model.files import SPEC_FILE
from lightning_rerank.prompt.builder import ChatFrame
from lightning_rerank.settings.base import Count, Precision
from lightning_rerank.settings.model import Quantization

FORMAT_VERSION = 1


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
