"""Simulated studies through the table's own code."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from lightning_rerank.comparison.differences import Setup
from lightning_rerank.comparison.results import Result
from lightning_rerank.comparison.rows import add_tests, group_into_rows
from lightning_rerank.comparison.table import Comparison
from lightning_rerank.evaluation.files import RERANKED, SHUFFLED

# From docs/studies/debiasing.csv: the deviation over the seeds of `plain` on shuffled input, which
# is the largest, and how far `plain` is below `shuffled` there.
SEED_NOISE, GAP = 0.045, 0.42


def simulate(rng, seeds, *, gap=0.0, noise=SEED_NOISE, queries=30, held_out=False):
    """A table with a row for each count of seeds. The last row is `gap` below the others.

    A run's luck on single queries moves its mean by 0.015, as it does on the study's 263.
    """
    ease, results = rng.normal(0.7, 0.2, 10 * queries), []
    chosen = [rng.permutation(len(ease))[:queries] for _ in range(max(seeds))]
    for arm, count in enumerate(seeds):
        for seed in range(count):
            qids = chosen[seed * held_out]
            values = ease[qids] - gap * (arm == len(seeds) - 1) + rng.normal(0, noise, (2, 1))
            values += rng.normal(0, 0.015 * queries**0.5, values.shape)
            systems = dict(zip((RERANKED, SHUFFLED), values, strict=True))
            result = Result(
                folder=Path(),
                measure="nDCG@10",
                caveats=[],
                means={system: each.mean() for system, each in systems.items()},
                by_qid={
                    s: dict(zip(qids.tolist(), v.tolist(), strict=True)) for s, v in systems.items()
                },
                qrels=Path("qrels"),
                evaluation=Setup({}),
                training=Setup({"arm": str(arm)}),
                seed=str(seed),
            )
            results.append(result)
    rows = group_into_rows(results)
    add_tests(rows, rows[0])
    assert all(len(row.tests) == 2 for row in rows[1:])
    return Comparison("", rows, rows[0], {})


def has_star(table):
    return any("*" in line for row in table.rows for cell in table.cells(row) for line in cell)


@pytest.mark.parametrize(
    ("seeds", "held_out", "tables"),
    [((3, 3, 3), False, 200), ((2, 5), False, 60), ((3, 1), False, 60), ((3, 3), True, 60)],
)
def test_equal_settings_seldom_get_a_star(seeds, held_out, tables):
    rng = np.random.default_rng(0)
    stars = sum(has_star(simulate(rng, seeds, held_out=held_out)) for _ in range(tables))
    assert stars <= 0.07 * tables


@pytest.mark.parametrize("held_out", [False, True])
def test_a_difference_like_that_of_plain_and_shuffled_is_found(held_out):
    rng = np.random.default_rng(0)
    tables = [simulate(rng, (3, 3), gap=GAP, held_out=held_out) for _ in range(20)]
    assert sum(map(has_star, tables)) >= (14 if held_out else 20)


def sweep(run, depth, offsets, scores=(0.5, 0.6, 0.7, 0.8), seeds=None):
    for number, offset in enumerate(offsets):
        keys = {"depth": depth, "seed": seeds[number] if seeds else number}
        run(f"{depth}-{number}", keys=keys, scores=[each + offset for each in scores])


def columns(row, *names):
    return [float(row[f"original_{name}"]) for name in names]


def test_where_only_the_seeds_differ_it_is_welchs_test(run, compare):
    ours, theirs, qids = [0.1, 0.13, 0.19], [0.0, 0.01, -0.02], list(map(str, range(40)))
    for depth, means in enumerate([theirs, ours], start=1):
        for seed, mean in enumerate(means):
            keys, scores = {"depth": depth, "seed": seed}, [mean] * 40
            run(f"{depth}-{seed}", keys=keys, scores=scores, qids=qids, first_stage=[0] * 40)
    (_, row), _ = compare(".")
    expected = stats.ttest_ind(ours, theirs, equal_var=False)
    assert columns(row, "p_holm", "low", "high") == pytest.approx(
        [expected.pvalue, *expected.confidence_interval()]
    )
    assert row["original_tested_over"] == "seeds and queries"


def test_seeds_that_agree_do_not_hide_the_luck_of_the_queries(run, compare):
    sweep(run, 1, [0, 0.001, 0.002])
    sweep(run, 2, [0, 0.001, 0.002], scores=[0.9, 0.6, 0.7, 0.8])
    (_, row), _ = compare(".")
    assert columns(row, "difference", "p_holm") == pytest.approx([0.1, 0.391], abs=1e-3)


def test_a_seed_that_was_run_again_counts_once(run, compare):
    sweep(run, 1, [0, 0, 0], seeds=[1, 1, 1])
    sweep(run, 2, [0.1, 0.1, 0.1], seeds=[1, 1, 1])
    sweep(run, 3, [0.1, 0.1, 0.2], seeds=[1, 1, 2])
    (_, repeated, uneven), _ = compare(".")
    assert (repeated["seeds"], repeated["original_tested_over"]) == ("1", "queries only")
    assert (uneven["runs"], uneven["seeds"]) == ("3", "2")
    assert columns(uneven, "difference", "std") == pytest.approx([0.15, 0.005**0.5])
    assert "a row with one seed is taken to vary as much" in uneven["notes"]
