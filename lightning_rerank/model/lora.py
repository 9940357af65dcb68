"""Adding LoRA, and running it with fewer passes over memory than PEFT takes."""

from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners import lora
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from lightning_rerank.errors import InputError
from lightning_rerank.model.frozen import apply_frozen
from lightning_rerank.model.recompute import kept
from lightning_rerank.settings import LoraSettings

ADAPTER = "default"
_FEW_ROWS = 1024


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
        adapted = get_peft_model(model, config)
    except ValueError as error:
        raise InputError(f"model.lora.target_modules: {error}") from error
    ends = (model.get_input_embeddings(), model.get_output_embeddings())
    if any(isinstance(module, lora.LoraLayer) for module in ends):
        raise InputError("model.lora.target_modules must leave out the embeddings and the LM head")
    return adapted


def fuse_lora(layer: nn.Module) -> bool:
    """Returns whether every linear map in `layer` is now a FusedLoraLinear."""
    for module in layer.modules():
        if type(module) is lora.Linear and not module.lora_variant:
            module.__class__ = FusedLoraLinear
    fused = sum(isinstance(module, FusedLoraLinear) for module in layer.modules())
    # Each holds three: the frozen one, A and B.
    return 3 * fused == sum(isinstance(module, nn.Linear | Conv1D) for module in layer.modules())


class FusedLoraLinear(lora.Linear):
    """Adds the update inside a matrix product, where PEFT scales and adds it in two more steps."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.merged or self.disable_adapters:
            return super().forward(x, *args, **kwargs)
        base: Any = self.base_layer
        rows = x.flatten(0, -2)
        low_rank = self.lora_A[ADAPTER](self.lora_dropout[ADAPTER](rows))
        up = self.lora_B[ADAPTER].weight.to(low_rank.dtype)

        def product() -> Tensor:
            return apply_frozen(base, rows).addmm_(low_rank, up.T, alpha=self.scaling[ADAPTER])

        # The MLP's wide results are half of a layer's memory, and in bf16 cheap to make again.
        is_wide = self.out_features > 2 * self.in_features and len(rows) > _FEW_ROWS
        is_cheap = rows.device.type == "cpu" and low_rank.dtype == torch.bfloat16
        return kept(product, unless=is_wide and is_cheap).unflatten(0, x.shape[:-1])
