"""From `data.` settings to checked lists. Light to import, so that bad data fails fast."""

import logging
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from lightning_rerank.data.labelling import Labelled, has_signal, read_labelled
from lightning_rerank.data.lists import Qrels, RankingList, query_key
from lightning_rerank.data.overlap import (
    QueryKey,
    query_keys,
    without_overlap,
    without_test_queries,
)
from lightning_rerank.data.readers.options import ReadOptions
from lightning_rerank.data.stdlib import code_search
from lightning_rerank.data.store.cache import open_shelf
from lightning_rerank.data.store.shelf import MemoryShelf, Shelf
from lightning_rerank.data.store.training_lists import TrainingLists
from lightning_rerank.errors import InputError
from lightning_rerank.settings.run import DataSettings, SplitName

MAX_HELD_OUT = 500
_EMBEDDED = "the embedded data"

log = logging.getLogger(__name__)


class Split(NamedTuple):
    """Lists, and the full judgements where there are more than the lists' own labels."""

    lists: list[RankingList]
    qrels: Qrels | None


def read_options(data: DataSettings, name: SplitName) -> ReadOptions:
    columns = {role: str(column) for role, column in data.columns.items() if column is not None}
    return ReadOptions(data.topics, data.corpus, data.qrels, columns, name)


def read_split(data: DataSettings, name: SplitName) -> Split:
    """The one file that `data` names for this split, or else the embedded data, in memory."""
    path = getattr(data, name)
    if path is None:
        for key in ("qrels", "topics", "corpus"):
            if getattr(data, key) is not None:
                raise InputError(f"data.{key} is set, but data.{name} is not")
        lists, embedded_qrels = code_search(name)
        return Split(lists[: data.limit], embedded_qrels)
    labelled, qrels = read_labelled(path, data.limit, read_options(data, name), list)
    return Split([each.ranking for each in labelled], qrels)


def read_training_splits(
    data: DataSettings, seed: int, test: Sequence[RankingList] = (), key: QueryKey = query_key
) -> tuple[TrainingLists, Split]:
    """The training lists that can teach something, and the validation split."""
    if data.val and not data.train:
        raise InputError("data.val is set, but data.train is not")
    names, shelves = data.training_files or [_EMBEDDED], _training_shelves(data)
    kept = [shelf.index["has_signal"] for shelf in shelves]
    for name, usable in zip(names, kept, strict=True):
        _require_signal(usable.any(), name)
        if skipped := int((~usable).sum()):
            which = f"lists of {name}" if len(names) > 1 else "training lists"
            log.info(f"Skipping {skipped} of {len(usable)} {which}, whose labels are all equal.")

    if data.val or not data.train:
        val = _read_validation(data)
    else:
        held_out = _held_out_rows(shelves, data, seed, key)
        val = _held_out_split(shelves, held_out)
        kept = [usable & ~held for usable, held in zip(kept, held_out, strict=True)]
    for use, lists in (("validation", val.lists), ("test", test)):
        kept = without_overlap(names, shelves, kept, use, lists, data.overlap, key)
    return TrainingLists(shelves, kept, data.weights), val


def read_tuning_split(data: DataSettings, seed: int, test: Sequence[RankingList] = ()) -> Split:
    """The validation split of a run that trains on nothing, without the test queries."""
    holds_out = data.train and not data.val
    lists, qrels = read_training_splits(data, seed)[1] if holds_out else _read_validation(data)
    return Split(without_test_queries(lists, test, data.overlap), qrels)


def _training_shelves(data: DataSettings) -> list[Shelf]:
    drop, options = data.unjudged == "drop", read_options(data, "train")
    if not data.train:
        return [MemoryShelf(map(Labelled, read_split(data, "train").lists), drop)]
    return [open_shelf(path, data.limit, options, drop) for path in data.training_files]


def _read_validation(data: DataSettings) -> Split:
    limit = min(filter(None, (data.limit, data.val_limit)), default=None)
    lists, qrels = read_split(replace(data, limit=limit), "val")
    _require_signal(any(map(has_signal, lists)), data.val or _EMBEDDED)
    if qrels is not None:  # Each rank gets a copy, and the training queries' may be millions.
        qrels = {each.qid: qrels[each.qid] for each in lists if each.qid in qrels}
    return Split(lists, qrels)


def _require_signal(found: bool | np.bool, source: str) -> None:
    if not found:
        raise InputError(
            f"{source} has no usable label: no list holds two candidates with different labels. "
            "Give the candidates a `label` or a `teacher_score`, or set data.qrels. If a table's "
            "labels are under another name, set data.columns.label."
        )


def _held_out_rows(
    shelves: list[Shelf], data: DataSettings, seed: int, key: QueryKey
) -> list[np.ndarray]:
    """Chosen by their query's text, so that a query with several lists stays on one side."""

    def random_key(query: str) -> int:
        return int.from_bytes(blake2b(f"{seed} {query}".encode()).digest()[:8])

    draws = [np.fromiter(map(random_key, shelf.queries()), np.uint64) for shelf in shelves]
    usable = [own[shelf.index["has_signal"]] for own, shelf in zip(draws, shelves, strict=True)]
    queries, source = np.unique(np.concatenate(usable)), " and ".join(data.training_files)
    if len(queries) < 2:
        raise InputError(f"{source} has one usable query, so none can be held out: set data.val")
    count = min(
        round(len(queries) * data.val_share), data.val_limit or MAX_HELD_OUT, len(queries) - 1
    )
    chosen = queries[: max(count, 1)]
    log.info(f"Holding out {len(chosen)} queries of {source} for validation.")
    keys = [query_keys(shelf, key) for shelf in shelves]  # They take in other spellings.
    held = np.concatenate([k[np.isin(own, chosen)] for k, own in zip(keys, draws, strict=True)])
    return [np.isin(own, held) for own in keys]


def _held_out_split(shelves: list[Shelf], held_out: list[np.ndarray]) -> Split:
    lists, qrels = [], {}
    for number, (shelf, mask) in enumerate(zip(shelves, held_out, strict=True), start=1):
        for row in np.flatnonzero(mask).tolist():
            ranking, judgements = shelf[row]
            if len(shelves) > 1:  # Files reuse each other's qids.
                ranking = replace(ranking, qid=f"{number}:{ranking.qid}")
            lists.append(ranking)
            if judgements is not None:
                qrels[ranking.qid] = judgements
    return Split(lists, qrels if all(s.index["has_qrels"].any() for s in shelves) else None)
