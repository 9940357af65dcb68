"""NEFTune (Jain et al., 2024): uniform noise on the embeddings, in training."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle


def adding_noise(embeddings: nn.Module, alpha: float, lengths: Tensor) -> RemovableHandle:
    """Noise within ±alpha / sqrt(length × width), until the handle is closed.

    `lengths` gives each token its own prompt's length, so that batching does not change the noise.
    """

    def add_noise(_: nn.Module, __: Any, vectors: Tensor) -> Tensor:
        bound = alpha / torch.sqrt(lengths * vectors.shape[-1])
        return vectors + torch.empty_like(vectors).uniform_(-1, 1) * bound[..., None].to(vectors)

    return embeddings.register_forward_hook(add_noise)
