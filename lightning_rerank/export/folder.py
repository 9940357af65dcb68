"""Writing an export."""

import logging
from pathlib import Path
from typing import Any

import torch
from msgspec.structs import replace

from lightning_rerank.errors import InputError
from lightning_rerank.export.card import Provenance, model_card, public_name
from lightning_rerank.model.adapter import load_adapter
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.saving import save_model
from lightning_rerank.scorers import Export
from lightning_rerank.scorers.blueprint import Blueprint

log = logging.getLogger(__name__)


def export(blueprint: Blueprint, folder: Path, provenance: Provenance, dtype: torch.dtype) -> None:
    if folder.exists():
        raise InputError(f"{folder} already exists: name a new folder, or delete it")
    if not blueprint.scorer.trainable:
        raise InputError(
            "This scorer runs its base model as it is, so there is nothing to merge: "
            "share the model folder itself"
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    spec, model = blueprint.spec, _merged(blueprint)
    # What a class inherits would describe the code of its parent.
    is_described = "export" in vars(blueprint.kind)
    exported = blueprint.scorer.export(model, spec.list_size) if is_described else Export()
    if exported.warning:
        log.warning(exported.warning)
    files = {
        **exported.files,
        "README.md": model_card(folder.name, blueprint, provenance, exported),
    }
    spec = replace(spec, base_model=public_name(spec), adapter=False, quantization=None)
    save_model(folder, model.to(dtype), blueprint.tokenizer, spec, files=files)


def _merged(blueprint: Blueprint) -> Any:
    """In fp32, so that the sum is rounded once at most."""
    spec = blueprint.spec
    as_trained = spec.quantization and spec.precision == "bf16-mixed"
    hardware = Hardware.choose("cpu", "bf16-mixed" if as_trained else "32-true")
    model: Any = blueprint.base.load_weights(hardware, spec.quantization)
    if getattr(model, "is_quantized", False):
        try:
            model.dequantize()  # The adapter was fitted to the rounded weights.
        except NotImplementedError as error:
            raise InputError(f"Cannot merge into {blueprint.base.name}: {error}") from error
    model.float()
    if blueprint.adapter:
        model = load_adapter(model, blueprint.adapter).merge_and_unload()
    return model.eval()
