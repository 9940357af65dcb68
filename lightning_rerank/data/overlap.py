"""Keeping validation and test queries out of training. Files reuse ids, so texts are compared."""

import logging
from collections.abc import Callable, Collection, Sequence

import numpy as np

from lightning_rerank.data.lists import RankingList, former_query_key, query_key
from lightning_rerank.data.store.shelf import Shelf
from lightning_rerank.errors import InputError
from lightning_rerank.settings.run import Overlap

QueryKey = Callable[[str], int]

log = logging.getLogger(__name__)


def query_keys(shelf: Shelf, key: QueryKey) -> np.ndarray:
    if key is query_key:
        return shelf.index["query_key"]
    return np.fromiter(map(key, shelf.queries()), np.uint64)


def without_overlap(
    names: Sequence[str],
    shelves: Sequence[Shelf],
    kept: list[np.ndarray],
    use: str,
    lists: Sequence[RankingList],
    policy: Overlap,
    key: QueryKey = query_key,
) -> list[np.ndarray]:
    """Each shelf's `kept` rows, less those that share a query with `lists`.

    Training gives way, so that scores stay comparable with other models' on the same file.
    """
    keys = np.array([key(ranking.query) for ranking in lists], np.uint64)
    remaining = []
    for name, shelf, mask in zip(names, shelves, kept, strict=True):
        own = query_keys(shelf, key)
        if (shared := mask & np.isin(own, keys)).any():
            count = len(np.unique(own[shared]))
            example = shelf[int(shared.argmax())].ranking.query[:60]
            found = f"{count} {use} queries are also in {name}, such as {example!r}"
            if policy == "allow":
                log.warning(f"{found}. Training on them flatters the {use} scores.")
            elif policy == "refuse":
                raise InputError(f"{found}. Set data.overlap=drop to leave them out of training.")
            elif not (mask := mask & ~shared).any():
                raise InputError(
                    f"{found}, which leaves nothing to train on. Choose other {use} data, or set "
                    "data.overlap=allow to score on what was trained on."
                )
            else:
                log.warning(f"{found}. Leaving their {shared.sum()} lists out of training.")
        if not mask.any():
            raise InputError(f"All the usable queries of {name} were held out: set data.val")
        remaining.append(mask)
    return remaining


def without_test_queries(
    lists: Sequence[RankingList], test: Sequence[RankingList], policy: Overlap
) -> list[RankingList]:
    """What settings may be tuned on. No policy lets that be the test set."""
    keys = {query_key(ranking.query) for ranking in test}
    kept = [ranking for ranking in lists if query_key(ranking.query) not in keys]
    if shared := len(lists) - len(kept):
        found = f"{shared} of the {len(lists)} validation lists have a test query"
        if not kept or policy == "refuse":
            raise InputError(f"{found}. Tuning on the test set is refused: set another data.val.")
        log.warning(f"{found}. Leaving them out of tuning.")
    return kept


def check_not_tuned_on(
    tuned_on: Collection[int], name: str, test: Sequence[RankingList], policy: Overlap
) -> None:
    """For a test set that comes after the tuning, which can no longer give way."""
    keys = set(tuned_on)
    spellings = ({query_key(each.query), former_query_key(each.query)} for each in test)
    if keys and (shared := sum(not keys.isdisjoint(each) for each in spellings)):
        found = f"The model was tuned on {shared} of the {len(test)} queries of {name}"
        if policy != "allow":
            raise InputError(f"{found}. To score them anyway, not as a test: data.overlap=allow")
        log.warning(f"{found}, which flatters its scores.")
