"""Reading the attention that a prompt's spans pay to its prefix, which is computed once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from lightning_rerank.errors import InputError
from lightning_rerank.model.attention.packed import packed_reach
from lightning_rerank.model.attention.sequences import SequenceAttention
from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.kv_cache import KVCache
from lightning_rerank.model.loading import BaseModel
from lightning_rerank.prompt.batch import Batch, Segment
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.settings.run import Head

_EVERY_LAYER = "scorer=attention needs a model with attention in every layer"
_WITHOUT_ATTENTION = {"conv", "linear_attention", "mamba"}


Note = Callable[[int, int, Tensor], None]
"""Takes a prompt's number, a layer's, and [heads, spans, prefix] of attention."""


def span_means(prompt: Prompt) -> Tensor:
    """[spans, the blocks' tokens]: the product with it averages over each span."""
    means = torch.zeros(len(prompt.spans), sum(map(len, prompt.blocks)), dtype=torch.float32)
    for row, span in zip(means, prompt.spans, strict=True):
        row[list(span)] = 1 / max(len(span), 1)
    return means


class _Blocks(NamedTuple):
    """All the blocks of one prompt."""

    rows: slice
    keys: slice
    hidden: Tensor
    """[rows, rows]: what each cannot see of the blocks."""
    means: Tensor

    @classmethod
    def of(cls, prompt: Prompt, start: int, device: torch.device) -> Self:
        owners = torch.tensor([number for number, own in enumerate(prompt.blocks) for _ in own])
        hidden = ~(owners[:, None] == owners).tril()
        stop = start + prompt.length
        rows, keys = slice(stop - len(owners), stop), slice(start, stop)
        return cls(rows, keys, hidden.to(device), span_means(prompt).to(device))


class ProbeAttention:
    """Takes [heads, tokens, width], and returns [tokens, heads, width].

    A fused kernel takes each prompt as one sequence, which is right for its prefix. The blocks'
    few rows are then computed again, in fp32, and only their weights ever exist.
    """

    def __init__(
        self, prompts: Sequence[Prompt], note: Note, batch: Batch, device: torch.device
    ) -> None:
        starts = [own.start for own, prefix in batch.segments if not prefix]
        whole = [Segment(range(*ends)) for ends in pairwise([*starts, batch.tokens.numel()])]
        self._sequences = SequenceAttention(replace(batch, segments=whole), device)
        self._blocks = [_Blocks.of(*each, device) for each in zip(prompts, starts, strict=True)]
        self._note = note
        self._layer = 0

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, dropout: float, is_last: bool
    ) -> Tensor:
        if is_last:  # Only its weights are read.
            output = torch.zeros_like(query).transpose(0, 1)
        else:
            output = self._sequences(query, key, value, scale, dropout, is_last)
        with torch.autocast(query.device.type, enabled=False):
            for number, (rows, keys, hidden, means) in enumerate(self._blocks):
                size = len(hidden)
                # Heads that share their keys are folded into the rows.
                queries = (query[:, rows].float() * scale).reshape(len(key), -1, query.shape[-1])
                logits = (queries @ key[:, keys].float().mT).view(len(query), size, -1)
                logits[..., -size:].masked_fill_(hidden, -torch.inf)
                weights = logits.softmax(-1)
                self._note(number, self._layer, (means @ weights)[..., :-size])
                mixed = weights.view(*queries.shape[:2], -1) @ value[:, keys].float()
                output[rows] = mixed.view(len(query), size, -1).transpose(0, 1)
        self._layer += 1
        return output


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
    backbone([Prompt(prompt.size, prompt.tokens)], [], cache=shared)

    def read(block: Tokens, means: Tensor) -> Tensor:
        cache = deepcopy(shared)
        cache.keeps_attentions = True
        backbone([Prompt(prompt.size, block)], [], cache=cache)
        if len(cache.attentions) != layers:
            raise InputError(_EVERY_LAYER)
        paid = [means.to(each.device) @ each[0].float() for each in cache.attentions]
        keys = prefix + len(block)  # A sliding window's cache has dropped the earliest.
        return torch.stack([pad(each, (keys - each.shape[-1], 0))[..., :prefix] for each in paid])

    by_block = span_means(prompt).split(list(map(len, prompt.blocks)), 1)
    return torch.stack(list(map(read, prompt.blocks, by_block))).sum(0)
