"""What training sees of a list: a sub-list, in some order.

An augmentation is a pure function of a list and its `View`, so a step's lists do not depend on the
steps before it.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.store.training_lists import TrainingLists
from lightning_rerank.errors import InputError
from lightning_rerank.settings.base import Order


class _Stream(IntEnum):
    """Keeps the random draws for different purposes independent."""

    EPOCH_ORDER = 0
    SUBLIST = 1
    SHUFFLE = 2
    GROUP = 3


class View(NamedTuple):
    """One showing of a list."""

    seed: int
    epoch: int
    number: int
    """Which of the list's `views` in this epoch it is."""
    views: int
    list_number: int
    arrival: int
    """How many lists of its length came before it in the epoch."""
    shared_rng: np.random.Generator
    """It draws the same for each view of the list."""

    def rng(self) -> np.random.Generator:
        """A generator of its own."""
        return _rng(self.seed, self.epoch, _Stream.SHUFFLE, self.list_number, self.number)


Augmentation = Callable[[RankingList, View], RankingList]


def none(ranking: RankingList, view: View) -> RankingList:
    """The first stage's order, which a model can learn to copy."""
    return ranking


def shuffle(ranking: RankingList, view: View) -> RankingList:
    """An independent random order each time, as for RankVicuna and RankZephyr."""
    return ranking.take(view.rng().permutation(len(ranking)))


def position_aware(ranking: RankingList, view: View) -> RankingList:
    """Rotations of one shuffle, so that each target rank stands equally often at each position.

    Three lists of three may show their target ranks as:    2 1 3    3 2 1    1 3 2
    """
    length = len(ranking)
    group, member = divmod(view.arrival, length)
    by_label = np.lexsort((view.shared_rng.random(length), -np.array(ranking.labels)))
    shared = _rng(view.seed, view.epoch, _Stream.GROUP, length, group).permutation(length)
    # Fewer views than positions are spread evenly over the positions.
    offset = view.number * length // min(view.views, length)
    return ranking.take(np.roll(by_label[shared], member + offset))


AUGMENTATIONS: dict[str, Augmentation] = {
    each.__name__: each for each in (position_aware, shuffle, none)
}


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
        augmentation: Augmentation,
        views: int,
        list_size: int,
        seed: int,
        number: int,
    ) -> None:
        self._lists = lists = TrainingLists.of(lists)
        self._members = epoch_members(lists.sizes, lists.weights, seed=seed, number=number)
        self._augmentation, self._views = augmentation, views
        self._list_size = list_size
        self._seed, self.number = seed, number
        self._order = _rng(seed, number, _Stream.EPOCH_ORDER).permutation(len(lists))
        # Lists of one length are grouped as they come, so that a short run is balanced too.
        lengths = np.minimum(lists.column("length")[self._members[self._order]], list_size)
        self._arrivals = np.empty(len(lists), int)
        for length, count in zip(*np.unique(lengths, return_counts=True), strict=True):
            self._arrivals[lengths == length] = np.arange(count)

    def __len__(self) -> int:
        return len(self._lists) * self._views

    def __getitem__(self, position: int) -> RankingList:
        number, slot = divmod(range(len(self))[position], len(self._lists))
        index, arrival = int(self._order[slot]), int(self._arrivals[slot])
        rng = _rng(self._seed, self.number, _Stream.SUBLIST, index)
        ranking = draw_sublist(self._lists[self._members[index]], self._list_size, rng)
        shown = self._augmentation(
            ranking, View(self._seed, self.number, number, self._views, index, arrival, rng)
        )
        if not (isinstance(shown, RankingList) and 0 < len(shown) <= self._list_size):
            raise InputError(
                f"An augmentation must return a RankingList of 1 to {self._list_size} candidates"
            )
        return shown


def _rng(*key: int) -> np.random.Generator:
    return np.random.default_rng(key)


def epoch_members(
    sizes: Sequence[int], weights: Sequence[float] | None, *, seed: int, number: int
) -> np.ndarray:
    """Positions among the files' lists laid end to end, as many as there are lists in all.

    Each epoch goes on in a file where the last one stopped, so no list repeats before the rest of
    its file has had a turn.
    """
    total = sum(sizes)
    if weights is None:
        return np.arange(total)
    # However low its weight, a file has one list in each epoch.
    bounds = np.cumsum([0, *weights]) / sum(weights) * (total - len(sizes))
    quotas = 1 + np.diff(bounds.round().astype(int))
    members, start = [], 0
    for file, (size, quota) in enumerate(zip(sizes, quotas, strict=True)):
        order = np.random.default_rng([seed, file, size]).permutation(size)
        members.append(start + order[np.arange(number * quota, (number + 1) * quota) % size])
        start += size
    return np.concatenate(members)
