"""Which lists make up an epoch, when several files share it by weight."""

from collections.abc import Sequence

import numpy as np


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
