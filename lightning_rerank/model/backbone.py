"""The language model, run on prompts."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.neftune import adding_noise
from lightning_rerank.model.readout import reading
from lightning_rerank.prompt.batch import pad
from lightning_rerank.prompt.tokens import Prompt

_CPU_TOKENS_PER_PASS = 2048
_GPU_TOKENS_PER_PASS = 8192


class Backbone(nn.Module):
    def __init__(
        self,
        model: Any,
        hardware: Hardware,
        *,
        tokens_per_pass: int | None = None,
        neftune_alpha: float = 0.0,
    ) -> None:
        super().__init__()
        self.model = model.to(hardware.device)
        self.hardware = hardware
        on_cpu = hardware.device.type == "cpu"
        self.tokens_per_pass = tokens_per_pass or (
            _CPU_TOKENS_PER_PASS if on_cpu else _GPU_TOKENS_PER_PASS
        )
        self.neftune_alpha = neftune_alpha
        for module in model.modules():
            if hasattr(module, "cast_input_dtype_enabled"):
                # PEFT would cast each LoRA input to fp32, only for autocast to cast it back.
                module.cast_input_dtype_enabled = False
        self.eval()

    def passes(self, prompts: Sequence[Prompt]) -> Iterator[list[int]]:
        """Indices of prompts of about one length that fit `tokens_per_pass`, or else go alone."""
        waiting = sorted(range(len(prompts)), key=lambda index: -prompts[index].length)
        while waiting:
            count = max(self.tokens_per_pass // prompts[waiting[0]].length, 1)
            yield waiting[:count]
            del waiting[:count]

    def forward(
        self, prompts: Sequence[Prompt], tokens: Sequence[int], *, vocabulary: bool = False
    ) -> Tensor:
        """fp32 logits of `tokens`, or of the whole vocabulary, a row for each position read."""
        device = self.hardware.device
        batch = pad(prompts)
        with ExitStack() as hooks, self.hardware.autocast():
            head = self.model.get_output_embeddings()
            read = torch.tensor(tokens, device=device)
            hooks.enter_context(reading(head, batch.rows.to(device), read, vocabulary=vocabulary))
            if self.training and self.neftune_alpha:
                embeddings = self.model.get_input_embeddings()
                hooks.enter_context(adding_noise(embeddings, self.neftune_alpha, batch.lengths))
            return self.model(input_ids=batch.tokens.to(device), use_cache=False).logits[0]
