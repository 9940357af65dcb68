"""Every measure by the `segment` of the lists."""

from collections import defaultdict
from collections.abc import Sequence

from lightning_rerank.data.lists import RankingList
from lightning_rerank.evaluation.metrics import PerQuery

NO_SEGMENT = "(none)"


def by_segment(values: PerQuery, lists: Sequence[RankingList]) -> dict[str, PerQuery]:
    """Each segment's own queries, in the order of their names. Empty if no list has a segment."""
    segment_of = {ranking.qid: ranking.segment for ranking in lists if ranking.segment}
    if not segment_of:
        return {}
    segments: dict[str, PerQuery] = defaultdict(dict)
    for name, by_qid in values.items():
        for qid, value in by_qid.items():
            segments[segment_of.get(qid, NO_SEGMENT)].setdefault(name, {})[qid] = value
    return dict(sorted(segments.items()))
