from math import atan, pi, sqrt

import msgspec
import numpy as np
import pytest

from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import WEIGHTED_RECALL
from lightning_rerank.evaluation.significance import (
    Estimate,
    estimate_mean,
    holm,
    paired_test,
    paired_tests,
    verdict,
)

pytestmark = pytest.mark.filterwarnings("error")

GAIN, NOISE = [0.1, 0.2] * 10, [0.3, -0.29] * 10
LOSS = [-difference for difference in GAIN]


def paired(differences):
    system = {f"q{index}": 0.5 + difference for index, difference in enumerate(differences)}
    return paired_test(system, dict.fromkeys(system, 0.5))


def test_two_queries_have_a_closed_form():
    test = paired([0.1, 0.3])  # t = 2, and one degree of freedom is Cauchy's distribution.
    assert test.p_value == pytest.approx(1 - 2 * atan(2) / pi)
    assert msgspec.structs.astuple(test.difference) == pytest.approx(
        (0.2, 0.2 - 1.27062, 0.2 + 1.27062), abs=1e-5
    )


def test_queries_are_paired_by_qid_and_rounding_is_a_tie():
    test = paired_test(
        {"a": 0.9, "b": 0.1 + 0.2, "c": 0.0, "d": 0.2}, {"d": 0.1, "c": 0.5, "b": 0.3, "a": 0.8}
    )
    assert (test.wins, test.ties, test.losses) == (2, 1, 1)


def test_different_queries_are_not_paired():
    with pytest.raises(InputError, match="only one has a value for qid 'b'"):
        paired_test({"a": 1.0, "b": 1.0}, {"a": 1.0})
    with pytest.raises(InputError, match="no values"):
        paired_test({}, {})


@pytest.mark.parametrize(
    ("differences", "p_value"), [([0] * 9, 1), ([0.4], 1), ([0.1] * 2, 0.5), ([-0.1] * 6, 1 / 32)]
)
def test_differences_with_no_spread_take_the_sign_test(differences, p_value):
    assert paired(differences).p_value == pytest.approx(p_value)


def test_one_in_twenty_null_differences_is_significant_and_the_interval_agrees():
    tests = [paired(row) for row in np.random.default_rng(0).normal(0, 0.1, (400, 30))]
    assert 10 <= sum(test.significant for test in tests) <= 30
    for test in tests:
        assert test.significant != (test.difference.low <= 0 <= test.difference.high)


def test_the_interval_of_a_mean():
    assert estimate_mean([1, 2, 3]).high == pytest.approx(2 + 4.30265 / sqrt(3), abs=1e-5)
    assert estimate_mean([0.5, 0.5]) == Estimate(0.5, 0.5, 0.5)
    assert f"{estimate_mean([0.5]):.2f}" == "0.50"
    assert f"{Estimate(0.5, -0.1, 1.1):+.1f}" == "+0.5 [-0.1, +1.1]"


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.7, 0.6]) == [1, 1]
    assert holm([]) == []


def test_only_shared_measures_are_tested():
    values = {"q": 1.0}
    assert list(paired_tests({"AP": values, "RR": values}, {"RR": values})) == ["RR"]


@pytest.mark.parametrize(
    ("differences", "start"),
    [
        (GAIN, "Significantly better than BM25: nDCG@10 +0.1500 [+0.1260, +0.1740], p < 0.001."),
        (LOSS, "Significantly worse than BM25"),
        (NOISE, "No clear difference from BM25: nDCG@10 +0.0050"),
        ([0, 0], "No clear difference from BM25: nDCG@10 +0.0000 [+0.0000, +0.0000], p = 1.000."),
        ([0.5], "One query cannot show"),
    ],
)
def test_the_verdict_goes_by_the_p_value(differences, start):
    assert verdict({"nDCG@10": paired(differences)}, "BM25").startswith(start)


@pytest.mark.parametrize(
    ("ndcg", "recall", "warning"),
    [(GAIN, NOISE, "does not"), (GAIN, LOSS, "falls"), (GAIN, GAIN, ""), (NOISE, NOISE, "")],
)
def test_the_verdict_says_when_only_ndcg_rises(ndcg, recall, warning):
    sentence = verdict({"nDCG@10": paired(ndcg), WEIGHTED_RECALL: paired(recall)})
    assert sentence.partition("but weighted recall ")[2].partition(":")[0] == warning
