"""QLoRA's frozen weights, in 4 or 8 bits, through bitsandbytes."""

import logging
import sys
from functools import cache
from importlib import import_module
from typing import Any

from torch import nn
from transformers import BitsAndBytesConfig

from lightning_rerank.errors import InputError
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.settings.run import Quantization

log = logging.getLogger(__name__)


@cache
def bitsandbytes() -> Any:
    """Comes before PEFT makes a LoRA layer, for which it imports the library too.

    It starts CUDA, after which a notebook can fork no ranks, so it waits until weights load.
    On a CPU with AVX512-BF16 the import asks the hub for a kernel to run, unless `kernels` is
    missing. The kernel serves only the weight layout that `keep_trainable` turns off.
    """
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    kernels = sys.modules.pop("kernels", None)
    sys.modules["kernels"] = None  # type: ignore[assignment]
    try:
        return import_module("bitsandbytes")
    finally:
        del sys.modules["kernels"]
        if kernels is not None:
            sys.modules["kernels"] = kernels


def loading_options(kind: Quantization, hardware: Hardware) -> dict[str, Any]:
    """For `from_pretrained`, which quantizes each weight on its way to the device."""
    if hardware.device.type not in ("cpu", "cuda"):
        raise InputError(f"model.quantization needs CUDA or a CPU, not {hardware.device.type}")
    bitsandbytes()
    # It says for every layer and pass that it rounds the input to fp16.
    logging.getLogger("bitsandbytes.autograd._functions").setLevel(logging.ERROR)
    config = BitsAndBytesConfig(
        load_in_8bit=kind == "int8",
        load_in_4bit=kind == "nf4",
        bnb_4bit_quant_type="nf4",
        bnb_4bit_compute_dtype=hardware.dtype,
        bnb_4bit_use_double_quant=True,
    )
    return {"quantization_config": config, "device_map": {"": hardware.device}}


def keep_trainable(model: nn.Module) -> None:
    """One pass in eval mode would repack 4-bit weights for a CPU kernel with wrong gradients."""
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            module.support_avx512bf16_for_cpu = False  # type: ignore[assignment]


def warn_of_experts(model: nn.Module) -> None:
    """bitsandbytes quantizes linear layers, and transformers keeps experts in a stack instead."""
    stacks = (weight for name, weight in model.named_parameters() if ".experts." in name)
    if size := sum(weight.nbytes for weight in stacks if weight.ndim == 3):
        log.warning(f"model.quantization leaves the experts as they are: {size / 1e9:.1f} GB.")
