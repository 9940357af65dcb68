"""What holds for a list's candidates, whatever format they came in."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product
from math import isfinite
from operator import attrgetter

from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.errors import InputError

MAX_CANDIDATES = 10_000
_PAST_CHANCE = 20


def name(value: str | int | None, default: str = "") -> str:
    return default if value is None else str(value)


def numbered(candidates: Iterable[Candidate]) -> tuple[Candidate, ...]:
    """Those with no docid get one from their position."""
    places = enumerate(candidates, start=1)
    return tuple([c if c.docid else replace(c, docid=f"auto-d{n}") for n, c in places])


def in_neutral_order(candidates: Iterable[Candidate]) -> tuple[Candidate, ...]:
    """For formats that list the best first, where the order would give the labels away."""
    return numbered(sorted(candidates, key=attrgetter("tiebreak")))


def contrasted(candidates: Sequence[Candidate], notes: Counter[str]) -> tuple[Candidate, ...]:
    """Positives and negatives, less the negatives that are also positives."""
    positives = {(each.text, each.title) for each in candidates if each.label}
    kept = [each for each in candidates if each.label or (each.text, each.title) not in positives]
    if repeats := len(candidates) - len(kept):
        notes["negatives are also positives of their query, and are left out"] += repeats
    if kept and kept[0].docid:  # Several retrievers may have found the same negative.
        kept = list({(each.docid, each.text): each for each in kept}.values())
    return in_neutral_order(kept)


def is_in_label_order(lists: Iterable[RankingList], at_least: int = _PAST_CHANCE) -> bool:
    """Whether the lists are all sorted by label, one way or the other, as no first stage does."""
    graded = [labels for each in lists if len(set(labels := each.labels)) > 1]
    return len(graded) >= at_least and any(
        all(labels == sorted(labels, reverse=falling) for labels in graded)
        for falling in (True, False)
    )


def check_candidates(candidates: tuple[Candidate, ...]) -> None:
    if len(candidates) > MAX_CANDIDATES:
        raise InputError(f"this query has more than the limit of {MAX_CANDIDATES:,} candidates")
    totals = [(c.label or 0) + (c.score or 0) + (c.teacher_score or 0) for c in candidates]
    if not isfinite(sum(totals)):
        for (index, each), key in product(
            enumerate(candidates), ("label", "score", "teacher_score")
        ):
            if not isfinite(value := getattr(each, key) or 0):
                raise InputError(f"candidates[{index}].{key} is {json.dumps(value)}")
    if len(set(docids := [each.docid for each in candidates])) < len(docids):
        index = next(n for n, docid in enumerate(docids) if docids.index(docid) < n)
        raise InputError(f"duplicate docid {docids[index]!r} at candidates[{index}]")
    # Unlike a label, a teacher's score has no natural zero to fall back on.
    if 0 < (scores := [each.teacher_score for each in candidates]).count(None) < len(scores):
        index = scores.index(None)
        raise InputError(f"candidates[{index}].teacher_score is missing; give all or none")
