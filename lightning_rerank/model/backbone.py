"""The language model, run on prompts: packed where that is exact, and padded otherwise."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.modeling_layers import GradientCheckpointingLayer

from lightning_rerank.errors import InputError
from lightning_rerank.model.attention.packed import (
    PACKED,
    Kernel,
    Packing,
    packed_reach,
    shorten_last_layer,
)
from lightning_rerank.model.hardware import Hardware, default_tokens_per_pass, reuse_freed_memory
from lightning_rerank.model.hooks import adding_noise, checkpointed, reading, replace_forward
from lightning_rerank.model.kv_cache import KVCache
from lightning_rerank.model.usage import Usage
from lightning_rerank.prompt.batch import Batch, Size, pack, pad
from lightning_rerank.prompt.prompt import Prompt

_DECODED_AT_ONCE = 8192  # Tokens. A step costs little more for many lists than for one.
# cuDNN's attention builds a plan for each new length, which takes longer than the pass itself.
_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Backbone(nn.Module):
    def __init__(
        self,
        model: Any,
        hardware: Hardware,
        *,
        fast: bool = True,
        tokens_per_pass: int | None = None,
        neftune_alpha: float = 0.0,
        checkpointing: bool = False,
        shards: int = 0,
    ) -> None:
        super().__init__()
        self.model = model
        self.is_sharded = shards > 0
        if not self.is_sharded:
            self.to(hardware.device)
        self.hardware = hardware
        self.tokens_per_pass = tokens_per_pass or default_tokens_per_pass(
            model, hardware, checkpointing=checkpointing, shards=shards or 1
        )
        is_unlimited = not tokens_per_pass and hardware.device.type == "cpu"
        self._tokens_per_decoding = _DECODED_AT_ONCE if is_unlimited else self.tokens_per_pass
        self.neftune_alpha = neftune_alpha
        self.usage = Usage()
        self._own_attention = model.config._attn_implementation
        self._packed_reach = packed_reach(model.config) if fast else 0
        self._prepare_layers(checkpointing)
        self.eval()
        reuse_freed_memory()

    def passes(self, prompts: Sequence[Prompt]) -> Iterator[list[int]]:
        """Indices of prompts that fit `tokens_per_pass` together, or of one that does not."""
        sizes = [Size.of(prompt) for prompt in prompts]
        waiting = sorted(range(len(prompts)), key=lambda index: -sizes[index].tokens)
        while waiting:
            taken, left = waiting[:1], []
            size, writes = sizes[taken[0]], bool(prompts[taken[0]].to_write)
            budget = self._tokens_per_decoding if writes else self.tokens_per_pass
            for index in waiting[1:]:
                both = size.plus(sizes[index])
                is_packed = not writes and both.reach <= self._packed_reach
                if (both.tokens if is_packed else both.padded_tokens) <= budget:
                    taken.append(index)
                    size = both
                else:
                    left.append(index)
            waiting = left
            yield taken

    def packs(self, prompt: Prompt) -> bool:
        return not prompt.to_write and prompt.reach <= self._packed_reach

    def forward(
        self,
        prompts: Sequence[Prompt],
        tokens: Sequence[int],
        *,
        vocabulary: bool = False,
        states: bool = False,
        cache: KVCache | None = None,
        kernel: Kernel | None = None,
    ) -> Tensor:
        """A row for each position read, in fp32.

        It holds the logits of `tokens`, those of the whole `vocabulary`, or the LM head's input.
        With a `cache`, the prompts go on from it. A `kernel` replaces a packed row's own.
        """
        device = self.hardware.device
        batch, inputs = cache.extend(prompts, device) if cache else self._batch(prompts, kernel)
        unpacked = "eager" if "output_attentions" in inputs else self._own_attention
        attention = PACKED if "packing" in inputs else unpacked
        if self.model.config._attn_implementation != attention:
            self.model.set_attn_implementation(attention)
        self.usage += Usage(passes=1, tokens=batch.real_tokens)

        with ExitStack() as hooks, self.hardware.autocast():
            head = self.model.get_output_embeddings()
            rows, read = batch.rows.to(device), torch.tensor(tokens, dtype=torch.long).to(device)
            seen = hooks.enter_context(reading(head, rows, read, vocabulary=vocabulary))
            if self.training and self.neftune_alpha:
                embeddings = self.model.get_input_embeddings()
                hooks.enter_context(adding_noise(embeddings, self.neftune_alpha, batch.lengths))
            if device.type == "cuda" and not torch.is_grad_enabled():
                hooks.enter_context(sdpa_kernel(_WITHOUT_CUDNN))
            output = self.model(input_ids=batch.tokens.to(device), **inputs)
        if cache:
            cache.keep(output)
        return (seen[0].float() if states else output.logits).squeeze(0)

    def without_gradients(self) -> AbstractContextManager:
        """FSDP cannot gather weights in inference mode."""
        return torch.no_grad() if self.is_sharded else torch.inference_mode()

    def freeze(self) -> None:
        """Merges LoRA and fixes the weights, for good."""
        for parent, name, frozen in self._frozen_linears():
            parent.set_submodule(name, frozen)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Computes what `freeze` would, for a while. A GPU has no room for the second copy."""
        with ExitStack() as undo:
            if self.hardware.device.type == "cpu" and not self.is_sharded:
                for parent, name, frozen in self._frozen_linears():
                    undo.callback(parent.set_submodule, name, parent.get_submodule(name))
                    parent.set_submodule(name, frozen)
            yield

    def _frozen_linears(self) -> Iterator[tuple[nn.Module, str, nn.Module]]:
        from lightning_rerank.model.fused.linear import frozen_linears

        for layer in self.layers if self._packed_reach else []:
            yield from frozen_linears(layer, self.hardware.dtype)

    @property
    def width(self) -> int:
        return self.model.get_output_embeddings().in_features

    @property
    def layers(self) -> list[nn.Module]:
        return [each for each in self.modules() if isinstance(each, GradientCheckpointingLayer)]

    def _batch(
        self, prompts: Sequence[Prompt], kernel: Kernel | None
    ) -> tuple[Batch, dict[str, Any]]:
        if all(map(self.packs, prompts)):
            batch, device = pack(prompts), self.hardware.device
            assert batch.positions is not None
            positions, packing = batch.positions.to(device), Packing.of(batch, device, kernel)
            return batch, {"position_ids": positions, "packing": packing, "use_cache": False}
        if any(prompt.linked for prompt in prompts):
            raise InputError(
                "scorer.linked=true needs the fast path, which cannot serve this model"
            )
        return pad(prompts), {"use_cache": False}

    def _prepare_layers(self, checkpointing: bool) -> None:
        # These import bitsandbytes.
        from lightning_rerank.model.fused.layers import fuse_mlps, fuse_norms
        from lightning_rerank.model.fused.linear import fuse_lora

        for module in self.model.modules():
            if hasattr(module, "cast_input_dtype_enabled"):
                # PEFT would cast each LoRA input to fp32, only for autocast to cast it back.
                module.cast_input_dtype_enabled = False
        layers = self.layers
        if self._packed_reach:
            for fuse in (fuse_lora, fuse_norms, fuse_mlps):
                fuse(self.model)
            shorten_last_layer(layers[-1])
        if checkpointing:
            if not layers:
                raise InputError("model.activation_checkpointing: this model does not support it")
            for layer in layers:
                replace_forward(layer, checkpointed)
