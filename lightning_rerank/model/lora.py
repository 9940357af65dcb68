"""Adding LoRA to a model."""

from peft import LoraConfig, get_peft_model
from peft.tuners import lora
from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from lightning_rerank.errors import InputError
from lightning_rerank.model.loading import LOADING
from lightning_rerank.settings.model import LoraSettings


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
            adapted = get_peft_model(model, config)
    except ValueError as error:
        raise InputError(f"model.lora.target_modules: {error}") from error
    ends = (model.get_input_embeddings(), model.get_output_embeddings())
    if any(isinstance(module, lora.LoraLayer) for module in ends):
        raise InputError("model.lora.target_modules must leave out the embeddings and the LM head")
    return adapted
