"""Whether two settings differ by more than the luck of the queries and of the seeds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import sqrt
from statistics import fmean, variance
from typing import NamedTuple

from msgspec.structs import astuple, replace
from scipy import stats

from lightning_rerank.evaluation.significance import ALPHA, Estimate, PairedTest, paired_test

ByQid = Mapping[str, float]


class RowTest(PairedTest, frozen=True):
    fewest_seeds: int
    most_seeds: int

    @property
    def counts_seeds(self) -> bool:
        return self.most_seeds > 1

    @property
    def significant(self) -> bool:
        """Queries alone cannot tell a better setting from a luckier seed."""
        return self.counts_seeds and super().significant

    @property
    def scope(self) -> str:
        return "seeds and queries" if self.counts_seeds else "queries only"

    @property
    def note(self) -> str | None:
        if not self.counts_seeds:
            return (
                "with one seed a row, only the queries are tested, which compares two rankings "
                "and does not show that a setting is better"
            )
        if self.fewest_seeds == 1:
            return "a row with one seed is taken to vary as much as the row it is tested against"
        return None


class Noise(NamedTuple):
    """One source's share of a difference's variance, and the degrees of freedom behind it."""

    variance: float
    freedom: float


def row_test(ours: Sequence[ByQid], theirs: Sequence[ByQid]) -> RowTest:
    """Each side has the values of each of its seeds, and both have the same sets of queries."""
    our_means, their_means = mean_by_qid(ours), mean_by_qid(theirs)
    over_queries = paired_test(our_means, their_means)
    test = RowTest(*astuple(over_queries), *sorted([len(ours), len(theirs)]))
    if not test.counts_seeds or len(our_means) == 1:
        return test
    difference, seeds = _over_seeds(ours, theirs)
    queries = _noise_of_mean([our_means[qid] - their_means[qid] for qid in our_means])
    if not any(each.variance for each in (queries, *seeds)):
        return test
    estimate, p_value = t_test(difference, queries, seeds)
    return replace(test, difference=estimate, p_value=max(p_value, test.p_value))


def t_test(difference: float, queries: Noise, seeds: Sequence[Noise]) -> tuple[Estimate, float]:
    """The variances add up, and the degrees of freedom are Satterthwaite's, within a limit.

    Without the limit, a few seeds that agree by chance would pass for proof that seeds do not
    matter, and borrow the degrees of freedom of the queries.
    """
    parts = [queries, *seeds]
    total = sum(each.variance for each in parts)
    freedom = 1 / sum((each.variance / total) ** 2 / each.freedom for each in parts)
    freedom = min(freedom, queries.freedom, len(seeds) * min(each.freedom for each in seeds))
    margin = float(stats.t.isf(ALPHA / 2, freedom)) * sqrt(total)
    p_value = 2 * float(stats.t.sf(abs(difference) / sqrt(total), freedom))
    return Estimate(difference, difference - margin, difference + margin), p_value


def mean_by_qid(runs: Iterable[ByQid]) -> dict[str, float]:
    """Each query's mean over the runs that scored it."""
    values = defaultdict(list)
    for run in runs:
        for qid, value in run.items():
            values[qid].append(value)
    return {qid: fmean(each) for qid, each in values.items()}


def _means_by_queries(seeds: Iterable[ByQid]) -> dict[frozenset[str], list[float]]:
    """Each seed's mean, under the queries that it was scored on."""
    means = defaultdict(list)
    for values in seeds:
        means[frozenset(values)].append(fmean(values.values()))
    return means


def _over_seeds(ours: Sequence[ByQid], theirs: Sequence[ByQid]) -> tuple[float, list[Noise]]:
    """The difference of the means, and what the seeds add to its variance."""
    our_means, their_means = _means_by_queries(ours), _means_by_queries(theirs)
    if len(our_means) > 1:  # Pairing cancels how easy the queries that a seed held out are.
        paired = [fmean(our_means[each]) - fmean(their_means[each]) for each in our_means]
        return fmean(paired), [_noise_of_mean(paired)]
    first, second = *our_means.values(), *their_means.values()
    difference = fmean(first) - fmean(second)
    fewer, more = sorted([first, second], key=len)
    if len(fewer) == 1:
        return difference, [Noise(variance(more) * (1 + 1 / len(more)), len(more) - 1)]
    return difference, [_noise_of_mean(first), _noise_of_mean(second)]


def _noise_of_mean(values: Sequence[float]) -> Noise:
    return Noise(variance(values) / len(values), len(values) - 1)
