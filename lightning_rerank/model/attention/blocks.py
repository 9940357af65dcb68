"""Attention for blocks that share a prefix, in time and memory linear in their number.

Where flash attention cannot serve, blocks of about one length are gathered into a batch, each with
its prefix's keys before its own.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint

from lightning_rerank.model.attention.flash import FlashAttention, has_flash
from lightning_rerank.model.attention.tiled import prefers_products
from lightning_rerank.prompt.batch import Batch, Segment

_BLOCK_MULTIPLE = 32
_PREFIX_MULTIPLE = 32


@dataclass
class _Group:
    queries: Tensor
    """[blocks, queries]: places in the packed row."""
    keys: Tensor
    """[blocks, keys]"""
    visible: Tensor
    """[blocks, queries, keys]"""
    _bias: Tensor | None = None

    def to(self, device: torch.device) -> "_Group":
        return _Group(self.queries.to(device), self.keys.to(device), self.visible.to(device))

    def bias(self, heads: int, dtype: torch.dtype) -> Tensor:
        """[blocks, 1, queries × heads, keys], made once for all the layers."""
        if self._bias is None:
            bias = torch.where(self.visible, 0.0, -torch.inf).to(dtype)
            self._bias = bias.repeat_interleave(heads, 1)[:, None]
        return self._bias


class BlockAttention:
    """Takes [heads, tokens, width], and returns [tokens, heads, width]."""

    def __init__(self, batch: Batch, device: torch.device) -> None:
        self._batch = batch
        self._device = device
        self._linked = [_gather_readouts(blocks).to(device) for blocks in batch.linked]

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, dropout: float, is_last: bool
    ) -> Tensor:
        if has_flash(query) or not torch.is_grad_enabled():
            return self._run(query, key, value, scale, dropout)
        # The gathered keys and the weights take more memory than all else in a layer.
        return checkpoint(self._run, query, key, value, scale, dropout, use_reentrant=False)

    def _run(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, dropout: float
    ) -> Tensor:
        kernel = self._flash if has_flash(query) else self._in_groups
        output = kernel(query, key, value, scale, dropout)
        for group in self._linked:
            readouts = _attend_linked(query, key, value, group, scale, dropout)
            output = output.index_copy(0, group.queries[:, 0], readouts.to(output.dtype))
        return output

    def _in_groups(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, dropout: float
    ) -> Tensor:
        query, key, value = (each.transpose(0, 1).contiguous() for each in (query, key, value))
        groups, places = self._groups
        results = [_attend(query, key, value, group, scale, dropout) for group in groups]
        return torch.cat(results).index_select(0, places)

    @cached_property
    def _flash(self) -> FlashAttention:
        return FlashAttention(self._batch, self._device)

    @cached_property
    def _groups(self) -> tuple[list[_Group], Tensor]:
        """The groups, and where each token's result lies among theirs. Filler takes the first."""
        by_length = defaultdict(list)
        for segment in self._batch.segments:
            by_length[_round_up(len(segment.own), _BLOCK_MULTIPLE)].append(segment)
        places = torch.zeros(self._batch.tokens.numel(), dtype=torch.long)
        start = 0
        for length, segments in by_length.items():
            for own, _ in segments:
                places[own.start : own.stop] = torch.arange(start, start + len(own))
                start += length
        groups = [_gather(segments, length) for length, segments in by_length.items()]
        return [group.to(self._device) for group in groups], places.to(self._device)


def _attend(
    query: Tensor, key: Tensor, value: Tensor, group: _Group, scale: float, dropout: float
) -> Tensor:
    blocks, length = group.queries.shape
    # Heads that share their keys are folded into the rows: [blocks, groups, rows, width].
    queries = _take(query, group.queries).unflatten(2, (key.shape[1], -1)).transpose(1, 2)
    heads = queries.shape[3]
    keys, values = (_take(each, group.keys).transpose(1, 2) for each in (key, value))
    queries, bias = queries.flatten(2, 3), group.bias(heads, query.dtype)
    if prefers_products(query) and not dropout:
        result = ((queries * scale) @ keys.mT + bias).softmax(-1) @ values
    else:
        result = scaled_dot_product_attention(queries, keys, values, bias, dropout, scale=scale)
    by_token = result.unflatten(2, (length, heads)).transpose(1, 2)
    return by_token.reshape(blocks * length, *query.shape[1:])


def _attend_linked(
    query: Tensor, key: Tensor, value: Tensor, group: _Group, scale: float, dropout: float
) -> Tensor:
    """One softmax over each readout's own context and all the readouts of its list."""
    query, key, value = (each.transpose(0, 1) for each in (query, key, value))
    readouts = group.queries[:, 0]
    queries = query[readouts].unflatten(1, (key.shape[1], -1)) * scale
    own = torch.einsum("nghd,nkgd->nghk", queries, _take(key, group.keys))
    own = own.masked_fill(~group.visible[:, None], -torch.inf)
    peers = torch.einsum("nghd,mgd->nghm", queries, key[readouts])
    weights = torch.dropout(torch.cat([own, peers], -1).softmax(-1), dropout, train=True)
    own, peers = weights.split([own.shape[-1], len(readouts)], -1)
    result = torch.einsum("nghk,nkgd->nghd", own, _take(value, group.keys))
    return (result + torch.einsum("nghm,mgd->nghd", peers, value[readouts])).flatten(1, 2)


def _gather(segments: Sequence[Segment], length: int) -> _Group:
    prefix_length = _round_up(max(len(segment.prefix) for segment in segments), _PREFIX_MULTIPLE)
    prefix, in_prefix = _spread([segment.prefix for segment in segments], prefix_length)
    own, _ = _spread([segment.own for segment in segments], length)
    causal = torch.ones(length, length, dtype=torch.bool).tril().expand(len(segments), -1, -1)
    visible = torch.cat([in_prefix[:, None].expand(-1, length, -1), causal], -1)
    return _Group(own, torch.cat([prefix, own], -1), visible)


def _gather_readouts(blocks: Sequence[Segment]) -> _Group:
    """Each readout with its context, less itself: it sees itself among its peers."""
    prefix = _spread([block.prefix for block in blocks], len(blocks[0].prefix))
    own = _spread([block.own[:-1] for block in blocks], max(len(block.own) for block in blocks))
    keys, visible = (torch.cat(pair, -1) for pair in zip(prefix, own, strict=True))
    return _Group(torch.tensor([[block.own[-1]] for block in blocks]), keys, visible[:, None])


def _spread(spans: Sequence[range], length: int) -> tuple[Tensor, Tensor]:
    """[spans, length]: each span's places, filled up with its first, and which are its own."""
    starts, sizes = torch.tensor([(span.start, len(span)) for span in spans]).T[..., None]
    inside = torch.arange(length) < sizes
    return starts + torch.arange(length) * inside, inside


def _take(tensor: Tensor, places: Tensor) -> Tensor:
    return tensor.index_select(0, places.flatten()).unflatten(0, places.shape)


def _round_up(length: int, multiple: int) -> int:
    return length + -length % multiple
