"""The candidates' hidden states in two dimensions (Roweis and Saul, 2000)."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

_NEIGHBOURS = 12
_FEWEST_POINTS = 6
_REGULARISATION = 0.1  # With the default, a few outliers take up both axes.


def can_embed() -> bool:
    return find_spec("sklearn") is not None


def embed(states: Sequence[np.ndarray]) -> np.ndarray | None:
    """[candidates of all the lists, 2], or None if there are too few to place."""
    if sum(map(len, states)) < _FEWEST_POINTS:
        return None
    from sklearn.manifold import LocallyLinearEmbedding

    # Otherwise the states would sort by their query.
    points = np.concatenate([each - each.mean(axis=0) for each in states])
    neighbours = min(_NEIGHBOURS, len(points) - 1)
    method = LocallyLinearEmbedding(
        n_neighbors=neighbours, reg=_REGULARISATION, eigen_solver="dense"
    )
    return method.fit_transform(points.astype(np.float64))
