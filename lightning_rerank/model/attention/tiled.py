"""Causal attention as batched matrix products, a tile of queries at a time.

In bf16 on a CPU this takes a third of the time of torch's fused kernel. A tile's weights stay in
the cache, skip the masked half of the matrix, and are recomputed for the backward pass.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

_TILE = 192


class Tile(NamedTuple):
    """Queries start to stop, which see the keys from `first_key` on."""

    first_key: int
    start: int
    stop: int


def prefers_products(query: Tensor) -> bool:
    return query.device.type == "cpu" and query.dtype == torch.bfloat16


def tiles_of(sequence: range) -> list[Tile]:
    return [
        Tile(sequence.start, start, min(start + _TILE, sequence.stop))
        for start in sequence[::_TILE]
    ]


class TiledAttention(torch.autograd.Function):
    """Takes [heads, tokens, width], and returns [tokens, heads, width], zero outside the tiles."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, scale: float, tiles: list[Tile]
    ) -> Tensor:
        by_token, values = query.transpose(0, 1), value.contiguous()
        output = query.new_zeros(by_token.shape)
        for rows, keys, _, weights in _weights(_grouped(by_token, len(key)) * scale, key, tiles):
            _put(output[rows], weights @ values[:, keys])
        ctx.save_for_backward(query, key, value, output)
        ctx.scale, ctx.tiles = scale, tiles
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, output = ctx.saved_tensors
        groups = len(key)
        queries = _grouped(query.transpose(0, 1), groups) * ctx.scale
        d_output = _grouped(gradients[0], groups).contiguous()
        # The softmax's gradient subtracts each row's weighted mean, which is this dot product.
        means = (d_output * _grouped(output, groups)).sum(-1, keepdim=True)
        key, value_columns = key.contiguous(), value.mT.contiguous()
        d_query, d_key, d_value = (each.new_zeros(each.shape) for each in (output, key, value))
        scratch = _scratch(queries, ctx.tiles)

        # Late tiles give each key the least, so summing them first loses the least to rounding.
        for rows, keys, tile, weights in _weights(queries, key, ctx.tiles[::-1]):
            d_tile = d_output[:, rows].flatten(1, 2)
            d_value[:, keys] += weights.mT @ d_tile
            d_logits = scratch[: weights.numel()].view_as(weights)
            torch.bmm(d_tile, value_columns[:, :, keys], out=d_logits)
            d_logits.sub_(means[:, rows].flatten(1, 2)).mul_(weights)
            d_key[:, keys] += d_logits.mT @ tile
            _put(d_query[rows], d_logits @ key[:, keys])
        return d_query.mul_(ctx.scale).transpose(0, 1), d_key, d_value, None, None


def _weights(
    queries: Tensor, key: Tensor, tiles: list[Tile]
) -> Iterator[tuple[slice, slice, Tensor, Tensor]]:
    """Each tile's rows, keys, queries and attention weights, the last in one reused buffer."""
    groups, _, heads, _ = queries.shape
    key_columns = key.mT.contiguous()
    scratch = _scratch(queries, tiles)
    future = _future_mask(heads, queries.dtype)
    for first_key, start, stop in tiles:
        rows, keys, size = slice(start, stop), slice(first_key, stop), stop - start
        tile = queries[:, rows].flatten(1, 2)
        logits = scratch[: groups * size * heads * (stop - first_key)].view(
            groups, size * heads, -1
        )
        torch.bmm(tile, key_columns[:, :, keys], out=logits)
        logits[:, :, -size:] += future[: size * heads, :size]
        yield rows, keys, tile, torch.softmax(logits, -1, out=logits)


def _grouped(tensor: Tensor, groups: int) -> Tensor:
    """[tokens, heads, width] as [groups, tokens, heads that share the group's keys, width]."""
    return tensor.unflatten(1, (groups, -1)).transpose(0, 1)


def _put(destination: Tensor, tile: Tensor) -> None:
    grouped = _grouped(destination, len(tile))
    grouped.copy_(tile.view(grouped.shape))


def _scratch(queries: Tensor, tiles: list[Tile]) -> Tensor:
    groups, _, heads, _ = queries.shape
    return queries.new_empty(groups * heads * _TILE * max(t.stop - t.first_key for t in tiles))


@cache
def _future_mask(heads: int, dtype: torch.dtype) -> Tensor:
    return torch.full((_TILE, _TILE), -torch.inf, dtype=dtype).triu(1).repeat_interleave(heads, 0)
