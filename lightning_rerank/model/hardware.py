"""Where the model runs, in what precision, and how many tokens fit one pass."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from peft.tuners.lora import ParamWrapper

from lightning_rerank.errors import InputError
from lightning_rerank.settings.base import Precision

_DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}

_ON_A_CPU = 1024  # More would fall out of its caches.
_ON_OTHER_DEVICES = 8192
_MOST = 16384  # Enough to keep the fastest GPU busy.
_SHARE_OF_FREE_MEMORY = 0.75
_OPTIMISER_BYTES = 12  # An fp32 gradient, and Adam's two moments.
_EXPERTS_PER_TOKEN = "num_experts_per_tok", "top_k_experts", "moe_topk", "moe_top_k", "moe_k"


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: Precision

    @classmethod
    def choose(cls, device: str | torch.device = "auto", precision: str | int = "auto") -> Self:
        device = choose_device(device)
        precision = {"auto": _fastest_precision(device), 32: "32-true"}.get(precision, precision)
        if precision not in _DTYPES:
            raise InputError(f"precision must be auto or one of {', '.join(_DTYPES)}")
        if precision == "16-mixed" and device.type == "cpu":
            raise InputError("trainer.precision=16-mixed needs a GPU: use bf16-mixed or 32-true")
        return cls(device, precision)  # type: ignore[arg-type]

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]

    def autocast(self) -> torch.autocast:
        if self.dtype == torch.float32:
            return self.full_precision()
        return torch.autocast(self.device.type, self.dtype)

    def full_precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, enabled=False)


def choose_device(device: str | torch.device) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    available = accelerator.type if accelerator else "cpu"
    device = torch.device(available if device == "auto" else device)
    if device.type not in ("cpu", available):
        raise InputError(f"trainer.accelerator={device.type}: this machine has no such device")
    return device


def _fastest_precision(device: torch.device) -> Precision:
    """Without the instructions for it, bf16 is slower than fp32."""
    if device.type == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bf16-mixed" if has_bf16 else "16-mixed"
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
            return "bf16-mixed"
    return "32-true"


def reuse_freed_memory() -> None:
    """Spares a CPU pass the page faults that otherwise take a third of its time.

    glibc returns a layer's temporaries to the kernel as soon as they are freed, unless it has seen
    a larger block freed (mallopt(3), M_MMAP_THRESHOLD). Blocks of up to 32 MiB count.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def default_tokens_per_pass(
    model: Any, hardware: Hardware, *, checkpointing: bool, shards: int = 1
) -> int:
    """On CUDA it follows the card's size, not its free memory, so that a run can be repeated."""
    if hardware.device.type != "cuda":
        return _ON_A_CPU if hardware.device.type == "cpu" else _ON_OTHER_DEVICES
    memory = torch.cuda.get_device_properties(hardware.device).total_memory
    return tokens_that_fit(model, hardware.dtype, memory, checkpointing, shards)


def tokens_that_fit(
    model: Any, dtype: torch.dtype, memory: int, checkpointing: bool, shards: int
) -> int:
    weights = list(model.parameters())
    trained = sum(weight.numel() for weight in weights if weight.requires_grad)
    fixed = (sum(weight.nbytes for weight in weights) + _OPTIMISER_BYTES * trained) / shards

    config = model.config.get_text_config()
    width, layers = config.hidden_size, config.num_hidden_layers
    layer, copies = _values_kept(config), _merged_copies(model) / layers
    if not trained:
        values, fixed = layer, fixed + copies
    elif checkpointing:
        values, fixed = layers * width + 2 * layer, fixed + 2 * copies
    else:  # One layer's copies have gradients too.
        values, fixed = layers * layer, fixed + (layers + 1) * copies
    tokens = _SHARE_OF_FREE_MEMORY * (memory - fixed) / (values * dtype.itemsize)
    return min(max(int(tokens), 1), _MOST)


def _values_kept(config: Any) -> int:
    """What an unfused layer keeps of each token for its backward pass."""
    width = config.hidden_size
    dense = _largest(config, "intermediate_size") or 4 * width
    mlp = 4 * dense
    if experts := _largest(config, *_EXPERTS_PER_TOKEN):
        expert = _largest(config, "moe_intermediate_size", "expert_ffn_hidden_size") or dense
        shared = _largest(config, "shared_expert_intermediate_size", "shared_intermediate_size")
        mlp = max(mlp, 4 * (experts * (expert + width) + shared))
    return mlp + 10 * width


def _largest(config: Any, *keys: str) -> int:
    """A size may be missing, or be a list with one for each layer."""
    return max(int(np.max(getattr(config, key, None) or 0)) for key in keys)


def _merged_copies(model: Any) -> int:
    """In bytes. PEFT adapts a stack of experts by making a copy with the update added."""
    stacks = (module for module in model.modules() if isinstance(module, ParamWrapper))
    return sum(stack.get_param().nbytes for stack in stacks)
