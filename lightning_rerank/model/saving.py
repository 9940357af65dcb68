"""The `model/` folder: weights, tokenizer and `reranker.json`."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
import torch
from peft import LoraConfig, PeftModel, get_peft_model_state_dict
from safetensors import SafetensorError, safe_open
from transformers import PreTrainedTokenizerBase

from lightning_rerank.errors import InputError, RerankError
from lightning_rerank.model.loading import BaseModel
from lightning_rerank.prompt.chat import ChatFrame
from lightning_rerank.settings.base import Count, Precision
from lightning_rerank.settings.model import LoraSettings, Quantization
from lightning_rerank.settings.scorer import ScorerSettings

FORMAT_VERSION = 1
SPEC_FILE = "reranker.json"
_ADAPTER_FILE = "adapter_model.safetensors"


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
    scorer: ScorerSettings
    chat: ChatFrame
    list_size: Count | None = None
    max_passage_tokens: Count
    precision: Precision = "auto"
    grading: Grading | None = None


class _Version(msgspec.Struct):
    format_version: int


def save_model(
    folder: Path,
    model: Any,
    tokenizer: PreTrainedTokenizerBase,
    spec: RerankerSpec,
    weights: dict[str, torch.Tensor] | None = None,
) -> None:
    """Writes beside `folder` and then swaps, so that a failed save leaves the last model whole.

    `weights` stand in for the model's own, where those are sharded.
    """
    new, old = (folder.with_name(f".{folder.name}.{state}") for state in ("saving", "replaced"))
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    # By default PEFT asks the hub whether the vocabulary has grown.
    options = {"save_embedding_layers": False} if isinstance(model, PeftModel) else {}
    try:
        model.save_pretrained(str(new), state_dict=weights, **options)
        (new / "README.md").unlink(missing_ok=True)  # PEFT's card, with every field left blank.
        tokenizer.save_pretrained(new)
        (new / SPEC_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(spec)) + b"\n")
    except Exception as error:  # On a full disk, the tokenizer raises a bare Exception.
        shutil.rmtree(new, ignore_errors=True)
        raise RerankError(f"Cannot save {folder}: {error}") from error
    if folder.exists():
        folder.rename(old)
    new.rename(folder)
    shutil.rmtree(old, ignore_errors=True)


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


def read_lora_settings(folder: Path) -> LoraSettings:
    try:
        saved = LoraConfig.from_json_file(str(folder / "adapter_config.json"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the adapter in {folder}: {error}") from error
    targets = saved["target_modules"]
    targets = targets if isinstance(targets, str) else sorted(targets)
    return LoraSettings(saved["r"], saved["lora_alpha"], saved["lora_dropout"], targets)


def weights_source(folder: Path, spec: RerankerSpec) -> BaseModel:
    """An adapter needs its base model. Full fine-tuning saves all the weights."""
    return (
        BaseModel.find(spec.base_model, spec.revision)
        if spec.adapter
        else BaseModel.find(str(folder))
    )


def load_adapter(model: torch.nn.Module, folder: Path, *, trainable: bool = False) -> PeftModel:
    try:
        with safe_open(folder / _ADAPTER_FILE, "pt") as file:
            saved = set(file.keys())
        adapted = PeftModel.from_pretrained(
            model, folder, is_trainable=trainable, torch_device="cpu"
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"Cannot load the adapter in {folder}: {reason}") from error
    # PEFT only warns, and would rank with layers that were never trained.
    if differing := saved ^ set(get_peft_model_state_dict(adapted, save_embedding_layers=False)):
        raise InputError(f"The adapter in {folder} does not fit its base model: {min(differing)}")
    return adapted
