"""Reading the attention that a prompt's spans pay to its prefix, which is computed once."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers.modeling_layers import GradientCheckpointingLayer

from lightning_rerank.errors import InputError
from lightning_rerank.model.attention.probe import Note, ProbeAttention, span_means
from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.history import History
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.settings.scorer import Head


def read_attention(
    backbone: Backbone, prompts: Sequence[Prompt], heads: Sequence[Head] | None, *, by_head: bool
) -> list[Tensor]:
    """For each prompt, fp32 [heads, spans, prefix]: the mean attention of each span's tokens.

    No `heads` means all. They go layer by layer, and are summed into one unless `by_head`.
    """
    chosen = defaultdict(list)
    for layer, head in sorted(heads or ()):
        chosen[layer].append(head)
    parts: list[list[Tensor]] = [[] for _ in prompts]

    def note(number: int, layer: int, attention: Tensor) -> None:
        if not heads or layer in chosen:
            kept = attention[chosen[layer]] if heads else attention
            parts[number].append(kept if by_head else kept.sum(0, keepdim=True))

    if all(map(backbone.packs, prompts)):
        backbone(prompts, [], kernel=partial(ProbeAttention, prompts, note))
    else:
        for number, prompt in enumerate(prompts):
            _read_from_cache(backbone, prompt, number, note)
    return [(torch.cat(own) if by_head else torch.stack(own).sum(0)).cpu() for own in parts]


def keep_layers(model: Any, count: int) -> None:
    """Deletes the later ones."""
    for module in list(model.modules()):
        if isinstance(module, nn.ModuleList) and any(
            isinstance(each, GradientCheckpointingLayer) for each in module
        ):
            del module[count:]
            model.config.get_text_config().num_hidden_layers = len(module)


def _read_from_cache(backbone: Backbone, prompt: Prompt, number: int, note: Note) -> None:
    """For any other model: each block goes on from the KV cache, through eager attention."""
    prefix, shared = len(prompt.tokens), History()
    backbone([Prompt(prompt.size, prompt.tokens)], [], history=shared)
    means = span_means(prompt).split(list(map(len, prompt.blocks)), 1)
    blocks = []
    for block, own in zip(prompt.blocks, means, strict=True):
        history = deepcopy(shared)
        history.keeps_attentions = True
        backbone([Prompt(prompt.size, block)], [], history=history)
        if len(history.attentions) != backbone.model.config.get_text_config().num_hidden_layers:
            raise InputError("scorer=attention needs a model with attention in every layer")
        # A sliding window's cache has dropped the earliest keys.
        blocks.append(
            [
                pad(own.to(each.device) @ each[0].float(), (prefix + len(block) - each.shape[3], 0))
                for each in history.attentions
            ]
        )
    for layer, attentions in enumerate(zip(*blocks, strict=True)):
        note(number, layer, torch.stack([each[..., :prefix] for each in attentions]).sum(0))
