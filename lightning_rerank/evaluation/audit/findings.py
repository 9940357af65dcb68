"""What the audit's rankings say about position bias."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from msgspec import Struct

from lightning_rerank.data.lists import Qrels, Run
from lightning_rerank.evaluation.audit.plan import ORIGINAL, REVERSED, Plan
from lightning_rerank.evaluation.files import FIRST_STAGE, MEASURE
from lightning_rerank.evaluation.metrics import first_stage_run, measure_per_query
from lightning_rerank.evaluation.significance import (
    Estimate,
    PairedTest,
    corrected,
    estimate_mean,
    evidence,
    paired_test,
)
from lightning_rerank.ranking.consistency import Curve, consistency_curve
from lightning_rerank.ranking.driver import Ranked, as_run

EFFECTS = {
    "first_minus_last": f"{MEASURE}, best passage first minus last",
    "ends_minus_middle": f"{MEASURE}, at the ends minus in the middle",
    "original_minus_shuffled": f"{MEASURE}, original minus shuffled",
    "original_minus_reversed": f"{MEASURE}, original minus reversed",
    "tau_with_input": "Kendall's tau of input and output order",
}


class Findings(Struct):
    """Every interval is over the queries."""

    verdict: str
    queries: int
    size: int
    effects: dict[str, PairedTest]
    """Each is zero without bias. The p-values have Holm's correction."""
    position_slope: Estimate
    """Of the least-squares line through `by_position`: the change for each position."""
    position_spread: Estimate
    tau_between_shuffles: Estimate
    by_position: list[Estimate]
    by_order: dict[str, Estimate]
    position_to_rank: list[list[float]]
    """For each input position, the share of shuffles that sent it to each rank."""
    curve: Curve


def analyse(plan: Plan, rankings: Sequence[Sequence[Ranked]], qrels: Qrels) -> Findings:
    qids, size = [ranking.qid for ranking in plan.lists], plan.size
    labels = {qid: qrels[qid] for qid in qids}

    def quality(run: Run) -> np.ndarray:
        values = measure_per_query(run, labels, [MEASURE])[MEASURE]
        return np.array([values[qid] for qid in qids])

    def against_zero(values: np.ndarray) -> PairedTest:
        return paired_test(dict(zip(qids, values, strict=True)), dict.fromkeys(qids, 0.0))

    by_view = np.array([quality(as_run(plan.lists, each)) for each in zip(*rankings, strict=True)])
    moved, shuffled = by_view[plan.positions], by_view[plan.shuffles].mean(axis=0)
    # [queries, views, candidates]
    all_ranks = np.argsort([[ranked.order for ranked in own] for own in rankings])
    ranks = all_ranks[:, plan.shuffles]
    positions = np.argsort([plan.views[qid][plan.shuffles] for qid in qids])

    middle = moved[[(size - 1) // 2, size // 2]].mean(axis=0)
    differences = [
        moved[0] - moved[-1],
        moved[[0, -1]].mean(axis=0) - middle,
        by_view[ORIGINAL] - shuffled,
        by_view[ORIGINAL] - by_view[REVERSED],
        _kendall_tau(positions, ranks).mean(axis=1),
    ]
    effects = corrected(dict(zip(EFFECTS, map(against_zero, differences), strict=True)))
    pairs = combinations(ranks.swapaxes(0, 1), 2)
    agreement = estimate_mean(np.mean([_kendall_tau(*pair) for pair in pairs], axis=0))
    orders = {
        FIRST_STAGE: quality(first_stage_run(plan.lists)),
        "original": by_view[ORIGINAL],
        "shuffled": shuffled,
        "reversed": by_view[REVERSED],
    }
    moves = np.zeros((size, size))
    np.add.at(moves, (positions, ranks), 1)
    singles = [own[plan.shuffles] for own in rankings]
    return Findings(
        _verdict(effects, agreement, len(qids), is_invariant=not np.ptp(all_ranks, axis=1).any()),
        len(qids),
        size,
        effects,
        position_slope=estimate_mean(np.polyfit(range(size), moved - moved[0], deg=1)[0]),
        position_spread=estimate_mean(np.ptp(moved, axis=0)),
        tau_between_shuffles=agreement,
        by_position=list(map(estimate_mean, moved)),
        by_order={name: estimate_mean(values) for name, values in orders.items()},
        position_to_rank=(moves / moves.sum(axis=1, keepdims=True)).tolist(),
        curve=consistency_curve(plan.lists, singles, lambda run: float(quality(run).mean())),
    )


def _kendall_tau(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of permutations along the last axis. SciPy would take them one at a time."""
    size = first.shape[-1]
    agreement = sum(
        np.sign((first - first[..., [i]]) * (second - second[..., [i]])).sum(axis=-1)
        for i in range(size)
    )
    return np.asarray(agreement) / (size * (size - 1))


def _verdict(
    effects: dict[str, PairedTest], agreement: Estimate, queries: int, *, is_invariant: bool
) -> str:
    if is_invariant:
        return "No position bias: every input order gave the same ranking."
    stability = f"Kendall's tau between shuffles is {agreement:.2f}."
    clear = [name for name, test in effects.items() if test.significant]
    if not clear:
        return (
            f"No clear position bias in {queries:,} list{'s' * (queries > 1)}, "
            f"although input order changes some rankings. {stability}"
        )
    extent = f" in the ranks, with no clear effect on {MEASURE}" * (clear == ["tau_with_input"])
    return f"Position bias{extent}. {EFFECTS[clear[0]]}: {evidence(effects[clear[0]])}. {stability}"
