"""Variable-length flash attention: all the segments of a packed row in one CUDA kernel."""

from functools import cache
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from lightning_rerank.prompt.batch import Batch, Segment


def has_flash(query: Tensor) -> bool:
    return (
        query.is_cuda
        and query.dtype != torch.float32
        and query.shape[-1] in (32, 64, 96, 128)
        and _is_supported(query.device)
    )


class FlashAttention:
    """Takes [heads, tokens, width], and returns [tokens, heads, width]."""

    def __init__(self, batch: Batch, device: torch.device) -> None:
        segments = batch.segments
        if filler := range(segments[-1].own.stop, batch.tokens.numel()):
            segments = [*segments, Segment(filler)]
        queries = [len(own) for own, _ in segments]
        keys = [len(prefix) + len(own) for own, prefix in segments]
        bounds = [[0, *accumulate(lengths)] for lengths in (queries, keys)]
        self._bounds = [torch.tensor(each, dtype=torch.int32, device=device) for each in bounds]
        self._longest = max(queries), max(keys)
        self._keys = None
        if keys != queries:
            spans = [np.arange(s.start, s.stop) for own, prefix in segments for s in (prefix, own)]
            self._keys = torch.from_numpy(np.concatenate(spans)).to(device)

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, dropout: float
    ) -> Tensor:
        query, key, value = (each.transpose(0, 1) for each in (query, key, value))
        if self._keys is not None:
            key, value = key[self._keys], value[self._keys]
        # The operator behind torch's varlen_attn, which takes no dropout, and grouped heads only
        # in recent releases. Its causal mask ends at the last key, so a prefix is seen whole.
        return torch.ops.aten._flash_attention_forward(
            query, key, value, *self._bounds, *self._longest, dropout, True, False, scale=scale
        )[0]


@cache
def _is_supported(device: torch.device) -> bool:
    is_built = torch.backends.cuda.is_flash_attention_available()
    return is_built and torch.cuda.get_device_capability(device) >= (8, 0)
