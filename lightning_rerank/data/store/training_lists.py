"""The lists that a run trains on: chosen rows of one shelf or several."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import blake2b
from itertools import chain
from typing import Any, Self

import numpy as np

from lightning_rerank.data.labelling import Labelled
from lightning_rerank.data.lists import RankingList, fingerprint
from lightning_rerank.data.store.cache import digest, remembered
from lightning_rerank.data.store.shelf import MemoryShelf, Shelf, as_trained

_LARGEST = 128


class TrainingLists(Sequence[RankingList]):
    """`kept` has a mask for each shelf. `weights` are the shelves' shares of an epoch."""

    def __init__(
        self,
        shelves: Sequence[Shelf],
        kept: Sequence[np.ndarray],
        weights: Sequence[float] | None = None,
    ) -> None:
        self._shelves = shelves
        self._bits = [np.packbits(mask) for mask in kept]
        self.sizes = [int(mask.sum()) for mask in kept]
        self.weights = weights

    @classmethod
    def of(cls, lists: Sequence[RankingList]) -> Self:
        if isinstance(lists, cls):
            return lists
        return cls([MemoryShelf(map(Labelled, lists))], [np.ones(len(lists), bool)])

    def __getstate__(self) -> dict[str, Any]:
        """A rank gets a bit for each list, and works out the rest."""
        return {key: value for key, value in vars(self).items() if key != "_rows"}

    def __len__(self) -> int:
        return sum(self.sizes)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[each] for each in range(len(self))[position]]
        position = range(len(self))[position]
        number = 0
        while position >= self.sizes[number]:
            position -= self.sizes[number]
            number += 1
        shelf = self._shelves[number]
        return as_trained(shelf[int(self._rows[number][position])], shelf.drop_unjudged)

    def column(self, name: str) -> np.ndarray:
        """One field of the shelves' index, for each list."""
        pairs = zip(self._shelves, self._rows, strict=True)
        return np.concatenate([shelf.index[name][rows] for shelf, rows in pairs])

    def targets(self) -> np.ndarray:
        """[candidates of all the lists, 2]: the label and the teacher's score."""
        pieces = []
        for shelf, mask in zip(self._shelves, self._masks(), strict=True):
            is_kept = np.repeat(mask, shelf.index["length"])
            pieces.append(np.concatenate(list(shelf.targets()))[is_kept])
        return np.concatenate(pieces)

    def fingerprint(self, others: Sequence[RankingList]) -> str:
        """`fingerprint` of these lists followed by `others`."""

        def compute() -> str:
            return fingerprint(chain(self, others))

        paths = [getattr(shelf, "path", None) for shelf in self._shelves]
        if not any(paths):
            return compute()
        contents = [
            path.name if path else fingerprint(shelf[row].ranking for row in rows)
            for path, shelf, rows in zip(paths, self._shelves, self._rows, strict=True)
        ]
        rows = [blake2b(bits.tobytes()).digest() for bits in self._bits]
        key = digest(contents, rows, fingerprint(others))
        return remembered(next(filter(None, paths)), key, compute)

    def hardest_to_fit(self, width: int) -> Iterator[RankingList]:
        """Every list that is in memory, and of the others those that make the longest prompts."""
        for shelf, rows in zip(self._shelves, self._rows, strict=True):
            if not isinstance(shelf, MemoryShelf):
                length, query, text = (
                    shelf.index[name][rows] for name in ("length", "query_size", "text_size")
                )
                shown = np.minimum(length, width)
                sizes = query, query + text / length * shown, shown + query / (query.max() + 1)
                rows = rows[np.unique([np.argsort(size)[-_LARGEST:] for size in sizes])]
            yield from (as_trained(shelf[int(row)], shelf.drop_unjudged) for row in rows)

    @cached_property
    def _rows(self) -> list[np.ndarray]:
        return [np.flatnonzero(mask) for mask in self._masks()]

    def _masks(self) -> Iterator[np.ndarray]:
        for shelf, bits in zip(self._shelves, self._bits, strict=True):
            yield np.unpackbits(bits, count=len(shelf.index)).astype(bool)
