"""Causal attention within each sequence of a packed row."""

from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from lightning_rerank.model.attention.flash import FlashAttention, has_flash
from lightning_rerank.model.attention.tiled import Tile, TiledAttention, prefers_products, tiles_of
from lightning_rerank.prompt.batch import Batch


class SequenceAttention:
    """Takes [heads, tokens, width], and returns [tokens, heads, width]."""

    def __init__(self, batch: Batch, device: torch.device) -> None:
        self._sequences = [segment.own for segment in batch.segments]
        self._rows = batch.rows.tolist()
        self._batch = batch
        self._device = device

    def __call__(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, dropout: float, is_last: bool
    ) -> Tensor:
        if prefers_products(query) and not dropout:
            tiles = self._read_tiles if is_last else self._tiles
            return TiledAttention.apply(query, key, value, scale, tiles)
        if has_flash(query):
            return self._flash(query, key, value, scale, dropout)
        return self._one_by_one(query, key, value, scale, dropout)

    @cached_property
    def _tiles(self) -> list[Tile]:
        return [tile for sequence in self._sequences for tile in tiles_of(sequence)]

    @cached_property
    def _read_tiles(self) -> list[Tile]:
        return [
            tile for tile in self._tiles if any(tile.start <= r < tile.stop for r in self._rows)
        ]

    @cached_property
    def _flash(self) -> FlashAttention:
        return FlashAttention(self._batch, self._device)

    def _one_by_one(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float, dropout: float
    ) -> Tensor:
        if query.is_cuda:  # Only its flash kernel takes grouped heads without a dense matrix.
            key, value = (
                each.repeat_interleave(len(query) // len(key), 0) for each in (key, value)
            )
        lengths = [len(sequence) for sequence in self._sequences]
        pieces = zip(*(each[None].split(lengths, 2) for each in (query, key, value)), strict=True)
        attend = partial(
            scaled_dot_product_attention,
            dropout_p=dropout,
            is_causal=True,
            scale=scale,
            enable_gqa=len(query) != len(key),
        )
        return torch.cat([attend(*piece)[0].transpose(0, 1) for piece in pieces])
