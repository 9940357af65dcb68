"""Whether a difference between two systems is more than the luck of the queries."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace
from scipy import stats

from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import WEIGHTED_RECALL, PerQuery

Key = TypeVar("Key")
Test = TypeVar("Test", bound="PairedTest")

ALPHA = 0.05
_ROUNDING = 1e-9  # Values closer than this differ only by the order of a sum.


class Estimate(Struct, frozen=True):
    """A mean and its 95% confidence interval, which a single value does not have."""

    mean: float
    low: float | None
    high: float | None

    def __format__(self, spec: str) -> str:
        """`f"{estimate:.2f}"` is `0.50 [0.41, 0.59]`."""
        interval = "" if self.low is None else f" [{self.low:{spec}}, {self.high:{spec}}]"
        return f"{self.mean:{spec}}{interval}"


class PairedTest(Struct, frozen=True):
    """A system against a baseline. A win is a query on which the system is higher."""

    difference: Estimate
    p_value: float
    wins: int
    ties: int
    losses: int

    @property
    def significant(self) -> bool:
        return self.p_value < ALPHA

    @property
    def starred_p(self) -> str:
        return format_p(self.p_value) + "*" * self.significant

    @property
    def tally(self) -> str:
        return f"{self.wins}/{self.ties}/{self.losses}"

    @property
    def numbers(self) -> list[float | None]:
        """The difference, its interval, p, and the tally: a spreadsheet's cells."""
        return [*astuple(self.difference), self.p_value, self.wins, self.ties, self.losses]


def estimate_mean(values: Iterable[float]) -> Estimate:
    """Student's t interval, for independent values such as one for each query."""
    sample = np.fromiter(values, float)
    if not len(sample):
        raise InputError("there are no values to take the mean of")
    mean = float(sample.mean())
    if len(sample) == 1:
        return Estimate(mean, None, None)
    if np.ptp(sample) < _ROUNDING:
        return Estimate(mean, mean, mean)
    low, high = stats.ttest_1samp(sample, 0).confidence_interval(1 - ALPHA)
    return Estimate(mean, float(low), float(high))


def paired_test(system: Mapping[str, float], baseline: Mapping[str, float]) -> PairedTest:
    """A two-sided paired t-test on one measure's values by qid."""
    if unpaired := system.keys() ^ baseline.keys():
        raise InputError(f"cannot pair the systems: only one has a value for qid {min(unpaired)!r}")
    differences = np.array([system[qid] - baseline[qid] for qid in baseline], float)
    differences[abs(differences) < _ROUNDING] = 0
    estimate = estimate_mean(differences)
    wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
    if np.ptp(differences) >= _ROUNDING:
        p_value = stats.ttest_1samp(differences, 0).pvalue
    else:  # With no spread, t is undefined or infinite, however few the queries.
        p_value = stats.binomtest(wins, wins + losses).pvalue if wins + losses else 1.0
    return PairedTest(estimate, float(p_value), wins, len(differences) - wins - losses, losses)


def paired_tests(system: PerQuery, baseline: PerQuery) -> dict[str, PairedTest]:
    """A test for each measure that both have."""
    return {name: paired_test(system[name], baseline[name]) for name in system if name in baseline}


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that `p < ALPHA` bounds the chance of any false finding among them all."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def corrected(tests: Mapping[Key, Test]) -> dict[Key, Test]:
    """The same tests, with Holm's p-values."""
    p_values = holm([test.p_value for test in tests.values()])
    return {
        name: replace(test, p_value=p_value)
        for (name, test), p_value in zip(tests.items(), p_values, strict=True)
    }


def format_p(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def verdict(tests: Mapping[str, PairedTest], baseline: str = "the first stage") -> str:
    """The result on the first measure, and a warning if only nDCG says that there is a gain."""
    name, test = next(iter(tests.items()))
    if test.difference.low is None:
        return f"One query cannot show whether {name} differs from {baseline}."
    direction = "better" if test.difference.mean > 0 else "worse"
    finding = f"Significantly {direction} than" if test.significant else "No clear difference from"
    sentence = f"{finding} {baseline}: {name} {evidence(test)}."
    if not only_ndcg_rises(tests):
        return sentence
    recall = tests[WEIGHTED_RECALL]
    outcome = "falls" if recall.significant else "does not"
    return f"{sentence} nDCG rises, but weighted recall {outcome}: {evidence(recall)}."


def only_ndcg_rises(tests: Mapping[str, PairedTest]) -> bool:
    """Whether weighted recall was measured, and lacks a gain that nDCG has."""
    ndcg_rises = any(_rises(each) for key, each in tests.items() if key.startswith("nDCG"))
    return ndcg_rises and WEIGHTED_RECALL in tests and not _rises(tests[WEIGHTED_RECALL])


def _rises(test: PairedTest) -> bool:
    return test.significant and test.difference.mean > 0


def evidence(test: PairedTest) -> str:
    p_value = format_p(test.p_value)
    return f"{test.difference:+.4f}, p {p_value if p_value.startswith('<') else f'= {p_value}'}"
