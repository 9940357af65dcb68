"""Adding LoRA to a model, and reading a saved adapter."""

from pathlib import Path
from typing import Any

from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from peft.tuners import lora
from safetensors import SafetensorError, safe_open
from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from lightning_rerank.errors import InputError, first_line
from lightning_rerank.model.loading import LOADING
from lightning_rerank.model.quantization import bitsandbytes
from lightning_rerank.settings.run import LoraSettings

ADAPTER_FILES = _CONFIG_FILE, _WEIGHTS_FILE = "adapter_config.json", "adapter_model.safetensors"


def add_lora(model: PreTrainedModel, settings: LoraSettings) -> nn.Module:
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.r,
        lora_alpha=settings.alpha,  # type: ignore[arg-type]
        lora_dropout=settings.dropout,
        target_modules=settings.target_modules,
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in model.modules()),
    )
    try:
        with LOADING:
            bitsandbytes()
            adapted = get_peft_model(model, config)
    except ValueError as error:
        raise InputError(f"model.lora.target_modules: {error}") from error
    ends = (model.get_input_embeddings(), model.get_output_embeddings())
    if any(isinstance(module, lora.LoraLayer) for module in ends):
        raise InputError("model.lora.target_modules must leave out the embeddings and the LM head")
    return adapted


def read_lora_settings(folder: Path) -> LoraSettings:
    saved = _read_config(folder)
    targets = saved["target_modules"]
    targets = targets if isinstance(targets, str) else sorted(targets)
    return LoraSettings(saved["r"], saved["lora_alpha"], saved["lora_dropout"], targets)


def load_adapter(model: nn.Module, folder: Path, *, trainable: bool = False) -> PeftModel:
    _read_config(folder)
    try:
        with safe_open(folder / _WEIGHTS_FILE, "pt") as file:
            saved = set(file.keys())
        with LOADING:
            bitsandbytes()
            adapted = PeftModel.from_pretrained(
                model, folder, is_trainable=trainable, torch_device="cpu"
            )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"Cannot load the adapter in {folder}: {first_line(error)}") from error
    # PEFT only warns, and would rank with layers that were never trained.
    if differing := saved ^ set(get_peft_model_state_dict(adapted, save_embedding_layers=False)):
        raise InputError(f"The adapter in {folder} does not fit its base model: {min(differing)}")
    return adapted


def _read_config(folder: Path) -> dict[str, Any]:
    try:
        saved = LoraConfig.from_json_file(str(folder / _CONFIG_FILE))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the adapter in {folder}: {error}") from error
    # With `megatron_config`, PEFT imports whichever module the file names.
    if saved.get("peft_type") != "LORA" or saved.get("megatron_config"):
        raise InputError(f"The adapter in {folder} is not plain LoRA")
    return saved
