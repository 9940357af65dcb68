"""How many tokens one pass takes."""

from typing import Any

import torch

from lightning_rerank.model.hardware import Hardware

_ON_A_CPU = 1024  # More would fall out of its caches.
_ON_OTHER_DEVICES = 8192
_MOST = 16384  # Enough to keep the fastest GPU busy.
_SHARE_OF_FREE_MEMORY = 0.75
_OPTIMISER_BYTES = 12  # An fp32 gradient, and Adam's two moments.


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
    # What an unfused layer keeps of each token for its backward pass.
    layer = 4 * (getattr(config, "intermediate_size", None) or 4 * width) + 10 * width
    if not trained:
        values = layer
    else:
        values = layers * width + 2 * layer if checkpointing else layers * layer
    tokens = _SHARE_OF_FREE_MEMORY * (memory - fixed) / (values * dtype.itemsize)
    return min(max(int(tokens), 1), _MOST)
