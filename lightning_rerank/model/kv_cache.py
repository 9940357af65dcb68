"""What a batch of sequences has read so far, so that a pass need only take their next tokens."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import Cache

from lightning_rerank.errors import InputError
from lightning_rerank.prompt.batch import Batch
from lightning_rerank.prompt.prompt import Prompt


class KVCache:
    """A KV cache, and its mask. Rows are padded on the left, so that all end in the last column."""

    def __init__(self) -> None:
        self._cache: dict[str, Cache] = {}
        self._mask: Tensor | None = None
        self.keeps_attentions = False
        self.attentions: list[Tensor] = []
        """Those of the latest pass, by layer."""

    def extend(
        self, prompts: Sequence[Prompt], device: torch.device
    ) -> tuple[Batch, dict[str, Any]]:
        """The batch and the model's other inputs. Each row goes on by a prompt, or an empty one."""
        pieces = [torch.tensor(prompt.tokens, dtype=torch.long) for prompt in prompts]
        tokens = pad_sequence(pieces, batch_first=True, padding_side="left")
        lengths, width = torch.tensor([[len(piece)] for piece in pieces]), tokens.shape[1]
        is_real = (torch.arange(width) >= width - lengths).long().to(device)
        self._mask = is_real if self._mask is None else torch.cat([self._mask, is_real], 1)
        rows = torch.arange(width - 1, tokens.numel(), width)
        return Batch(tokens, lengths.expand_as(tokens), rows, int(lengths.sum())), {
            "attention_mask": self._mask,
            "position_ids": (self._mask.cumsum(1)[:, -width:] - 1).clamp(min=0),
            "use_cache": True,
            **self._cache,
            **({"output_attentions": True} if self.keeps_attentions else {}),
        }

    def keep(self, output: Any) -> None:
        """A model takes its cache back under the name that it gave, which varies."""
        self._cache = {name: each for name, each in output.items() if isinstance(each, Cache)}
        if not self._cache:
            raise InputError("This scorer needs a model with a KV cache, and this one has none")
        self.attentions = [each for each in output.get("attentions") or () if each is not None]
