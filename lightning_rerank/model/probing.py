"""Reading the attention that a prompt's spans pay to its prefix, which is computed once."""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from lightning_rerank.errors import InputError
from lightning_rerank.model.attention.packed import packed_reach
from lightning_rerank.model.attention.probe import ProbeAttention, span_means
from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.kv_cache import KVCache
from lightning_rerank.model.loading import BaseModel
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.settings.run import Head

_EVERY_LAYER = "scorer=attention needs a model with attention in every layer"
_WITHOUT_ATTENTION = {"conv", "linear_attention", "mamba"}


def check_heads(base: BaseModel, heads: Sequence[Head]) -> None:
    kinds = getattr(base.config.get_text_config(), "layer_types", None) or ()
    if not base.heads or _WITHOUT_ATTENTION.intersection(kinds):
        raise InputError(f"{_EVERY_LAYER}, and {base.name} is not one")
    if missing := set(heads) - set(base.heads):
        raise InputError(
            f"scorer.heads: {base.name} has no {list(min(missing))}. "
            f"Its [layer, head] go from [0, 0] to {list(base.heads[-1])}."
        )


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
        config = backbone.model.config.get_text_config()
        layers = max(chosen) + 1 if heads else config.num_hidden_layers
        for number, prompt in enumerate(prompts):
            for layer, attention in enumerate(_read_from_cache(backbone, prompt, layers)):
                note(number, layer, attention)
    return [(torch.cat(own) if by_head else torch.stack(own).sum(0)).cpu() for own in parts]


def keep_layers(model: Any, count: int) -> None:
    """Deletes the later ones."""
    whole = model.config.get_text_config().num_hidden_layers
    lists = (each for each in model.get_decoder().modules() if isinstance(each, nn.ModuleList))
    del next(each for each in lists if len(each) == whole)[count:]
    # Our kernels look there for the last layer. Other models may size tensors by it.
    if packed_reach(model.config):
        model.config.num_hidden_layers = count


def _read_from_cache(backbone: Backbone, prompt: Prompt, layers: int) -> Tensor:
    """For any other model: each block goes on from the KV cache, through eager attention."""
    prefix, shared = len(prompt.tokens), KVCache()
    backbone([Prompt(prompt.size, prompt.tokens)], [], history=shared)

    def read(block: Tokens, means: Tensor) -> Tensor:
        history = deepcopy(shared)
        history.keeps_attentions = True
        backbone([Prompt(prompt.size, block)], [], history=history)
        if len(history.attentions) != layers:
            raise InputError(_EVERY_LAYER)
        paid = [means.to(each.device) @ each[0].float() for each in history.attentions]
        keys = prefix + len(block)  # A sliding window's cache has dropped the earliest.
        return torch.stack([pad(each, (keys - each.shape[-1], 0))[..., :prefix] for each in paid])

    by_block = span_means(prompt).split(list(map(len, prompt.blocks)), 1)
    return torch.stack(list(map(read, prompt.blocks, by_block))).sum(0)
