"""A teacher's view in place of the judgements, for the losses that learn from labels."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.trec import relabel
from lightning_rerank.errors import InputError


def from_teacher(lists: Sequence[RankingList], grades: int | None) -> list[RankingList]:
    """With no `grades` the lists get no labels, so that the scores themselves stand in.

    Grades are equally wide bands between the lowest and the highest score of all the lists, so
    that a grade means the same in each.
    """
    for ranking in lists:
        if any(each.teacher_score is None for each in ranking.candidates):
            raise InputError(f"qid {ranking.qid!r} has no teacher's scores: add --teacher")
    unjudged = [relabel(ranking, {}) for ranking in lists]
    if grades is None:
        return unjudged
    scores = [score for ranking in unjudged for score in ranking.labels]
    bounds = np.histogram_bin_edges(scores, grades)[1:-1]

    def graded(ranking: RankingList) -> RankingList:
        pairs = zip(ranking.candidates, np.digitize(ranking.labels, bounds), strict=True)
        return replace(ranking, candidates=tuple(replace(c, label=float(g)) for c, g in pairs))

    return list(map(graded, unjudged))
