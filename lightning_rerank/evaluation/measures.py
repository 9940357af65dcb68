"""Which measures to compute: ir_measures' own, and segment-weighted recall."""

from collections.abc import Sequence
from math import isclose

import ir_measures

from lightning_rerank.errors import InputError

JUDGED = "Judged@10"
WEIGHTED_RECALL = "WeightedRecall"


def parse_measure(name: str, relevant_from: int = 1) -> ir_measures.Measure:
    """A binary measure with no `rel` of its own counts labels of `relevant_from` and above."""
    if relevant_from < 1:
        raise InputError(f"the relevance threshold must be at least 1, not {relevant_from}")
    parsed = ir_measures.parse_measure(name)
    for key, parameter in parsed.SUPPORTED_PARAMS.items():
        if parameter.required and key not in parsed.params:
            raise InputError(f"it needs a {key}")
    if parsed.params.get("cutoff") == 0:  # trec_eval would abort the whole process.
        raise InputError("the cutoff must be at least 1")
    if ir_measures.gdeval.supports(parsed):
        raise InputError("its Perl script takes only numeric qids and grades up to 4")
    # Where `rel` has no default, as in NumRet, setting it makes another measure.
    is_binary = "rel" in parsed.SUPPORTED_PARAMS and parsed.SUPPORTED_PARAMS["rel"].default == 1
    return parsed(rel=relevant_from) if is_binary and "rel" not in parsed.params else parsed


def recall_terms(
    depths: Sequence[int], shares: Sequence[float], relevant_from: int
) -> list[tuple[float, ir_measures.Measure]]:
    """Weighted recall is the sum of share × Recall@depth over the segments of users."""
    if len(depths) != len(shares):
        raise InputError(
            f"weighted recall needs one share for each depth, not {list(shares)} for {list(depths)}"
        )
    if any(depth < 1 for depth in depths):
        raise InputError(f"weighted recall's depths must be at least 1, not {list(depths)}")
    if shares and not (min(shares) >= 0 and isclose(sum(shares), 1, abs_tol=0.011)):
        raise InputError(
            f"weighted recall's shares must be at least 0 and sum to 1, not {list(shares)}"
        )
    return [
        (share / sum(shares), parse_measure(f"R@{depth}", relevant_from))
        for depth, share in zip(depths, shares, strict=True)
    ]


def threshold(measure: ir_measures.Measure) -> int | None:
    """The lowest label that a binary measure counts as relevant. Other measures have none."""
    rel = measure["rel"] if "rel" in measure.SUPPORTED_PARAMS else None
    return rel if isinstance(rel, int) else None


def thresholds(
    names: Sequence[str],
    *,
    relevant_from: int = 1,
    depths: Sequence[int] = (),
    shares: Sequence[float] = (),
) -> dict[str, int | None]:
    """Each measure's `threshold` under its reported name, less those that ignore the labels."""
    recalls = [recall for _, recall in recall_terms(depths, shares, relevant_from)]
    measures = [parse_measure(name, relevant_from) for name in names] + recalls
    return {
        str(each): threshold(each)
        for each in measures
        if threshold(each) or each.NAME not in ("Judged", "NumQ", "NumRet")
    } | ({WEIGHTED_RECALL: relevant_from} if recalls else {})


def deepest_rank(measures: Sequence[ir_measures.Measure]) -> int | None:
    """The last rank that can change any of these measures, or None if every rank can."""
    stop_at_cutoff = all(
        each.NAME in ("nDCG", "P", "R", "AP", "RR", "Success", "Judged")
        and "cutoff" in each.params
        and not each.params.get("judged_only")
        for each in measures
    )
    return max(each["cutoff"] for each in measures) if measures and stop_at_cutoff else None
