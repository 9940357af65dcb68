"""What training sees of a list: a sub-list, in some order.

Everything here is a pure function of (seed, epoch, list, view), so a step's lists do not depend
on the steps before it.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.mixing import epoch_members
from lightning_rerank.data.store.training_lists import TrainingLists
from lightning_rerank.settings.base import Order
from lightning_rerank.settings.data import AugmentationSettings


class _Stream(IntEnum):
    """Keeps the random draws for different purposes independent."""

    EPOCH_ORDER = 0
    SUBLIST = 1
    SHUFFLE = 2
    GROUP = 3


def draw_sublist(ranking: RankingList, size: int, rng: np.random.Generator) -> RankingList:
    """At most `size` candidates in their input order, among them a best one and a worse one."""
    if len(ranking) <= size:
        return ranking
    labels = np.array(ranking.labels)
    drawn = rng.permutation(len(ranking))
    is_best = labels[drawn] == labels.max()
    required = np.isin(drawn, [*drawn[is_best][:1], *drawn[~is_best][:1]])
    return ranking.take(np.sort(drawn[np.argsort(~required, kind="stable")[:size]]))


def reorder(ranking: RankingList, order: Order, seed: int, depth: int) -> RankingList:
    """The list with its top `depth` in `order`. A shuffle depends on the seed and the qid alone."""
    if order == "original":
        return ranking
    top = np.arange(min(depth, len(ranking)))[::-1]
    if order == "shuffled":
        top = np.random.default_rng([seed, *ranking.qid.encode()]).permutation(top)
    return ranking.take([*top, *range(depth, len(ranking))])


class Epoch:
    """One pass over the lists, in random order, for each view."""

    def __init__(
        self,
        lists: Sequence[RankingList],
        augmentation: AugmentationSettings,
        *,
        list_size: int,
        seed: int,
        number: int,
    ) -> None:
        self._lists = lists = TrainingLists.of(lists)
        self._members = epoch_members(lists.sizes, lists.weights, seed=seed, number=number)
        self._augmentation = augmentation
        self._list_size = list_size
        self._key = seed, number
        self._order = self._rng(_Stream.EPOCH_ORDER).permutation(len(lists))
        # Lists of one length are grouped as they come, so that a short run is balanced too.
        lengths = np.minimum(lists.column("length")[self._members[self._order]], list_size)
        self._arrivals = np.empty(len(lists), int)
        for length, count in zip(*np.unique(lengths, return_counts=True), strict=True):
            self._arrivals[lengths == length] = np.arange(count)

    def __len__(self) -> int:
        return len(self._lists) * self._augmentation.views

    def __getitem__(self, position: int) -> RankingList:
        view, slot = divmod(range(len(self))[position], len(self._lists))
        index = self._order[slot]
        rng = self._rng(_Stream.SUBLIST, index)
        ranking = draw_sublist(self._lists[self._members[index]], self._list_size, rng)
        match self._augmentation.name:
            case "none":
                return ranking
            case "shuffle":
                shuffle = self._rng(_Stream.SHUFFLE, index, view).permutation(len(ranking))
                return ranking.take(shuffle)
            case "position_aware":
                return self._rotate(ranking, int(self._arrivals[slot]), view, rng)

    def _rotate(
        self, ranking: RankingList, arrival: int, view: int, rng: np.random.Generator
    ) -> RankingList:
        """In a group of n lists of length n, each target rank stands once at each position."""
        length = len(ranking)
        group, member = divmod(arrival, length)
        by_label = np.lexsort((rng.random(length), -np.array(ranking.labels)))
        shared_shuffle = self._rng(_Stream.GROUP, length, group).permutation(length)
        # Fewer views than positions are spread evenly over the positions.
        offset = view * length // min(self._augmentation.views, length)
        return ranking.take(np.roll(by_label[shared_shuffle], member + offset))

    def _rng(self, stream: _Stream, *key: int) -> np.random.Generator:
        return np.random.default_rng([*self._key, stream, *key])
