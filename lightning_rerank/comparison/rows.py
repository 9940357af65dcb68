"""Runs that differ only in their seed, as one row."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

from msgspec import Struct

from lightning_rerank.comparison.differences import Keys, Setup, differing_keys
from lightning_rerank.comparison.results import Result
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.names import RERANKED, SHUFFLED
from lightning_rerank.evaluation.per_query import PER_QUERY_FILE
from lightning_rerank.evaluation.significance import PairedTest


class Row(Struct):
    """`tests` are against the baseline, by system, with Holm's p-values."""

    keys: Keys
    results: list[Result]
    tests: dict[str, PairedTest] = {}

    @property
    def label(self) -> str:
        label = ", ".join(f"{key}={value}" for key, value in self.keys.items() if value)
        return label or str(self.results[0].folder)

    @property
    def seconds(self) -> float | None:
        times = [result.seconds for result in self.results if result.seconds is not None]
        return fmean(times) if times else None

    def scores(self, system: str) -> list[float]:
        return [result.means[system] for result in self.results if system in result.means]

    def mean(self, system: str) -> float | None:
        return fmean(scores) if (scores := self.scores(system)) else None

    def spread(self, system: str) -> float | None:
        return stdev(scores) if len(scores := self.scores(system)) > 1 else None

    def by_qid(self, system: str) -> dict[str, float]:
        """Each query's mean over the runs that scored it."""
        values = defaultdict(list)
        for result in self.results:
            for qid, value in result.by_qid.get(system, {}).items():
                values[qid].append(value)
        return {qid: fmean(each) for qid, each in values.items()}

    @property
    def is_order_free(self) -> bool:
        return self.by_qid(SHUFFLED) == self.by_qid(RERANKED)

    @property
    def knows_its_queries(self) -> bool:
        return all(result.by_qid for result in self.results)

    def has_queries_of(self, other: "Row") -> bool:
        """Held-out queries change with the seed, so each run needs one match, not all."""
        return all(
            any(map(result.has_queries_of, theirs.results))
            for ours, theirs in ((self, other), (other, self))
            for result in ours.results
        )

    def caveats(self) -> Iterator[str]:
        first, *others = self.results
        if not self.knows_its_queries:
            yield f"a run has no {PER_QUERY_FILE}, so its queries are unknown and it is not tested"
        elif not all(map(first.has_queries_of, others)):
            yield "its runs were scored on different queries, which adds to the spread"
        if len({result.seed for result in self.results}) < len(self.results):
            yield "a seed was run more than once, which understates the spread"
        if len({frozenset(result.means) for result in self.results}) > 1:
            yield "only some of its runs have a shuffled score"


def group_into_rows(results: Sequence[Result]) -> list[Row]:
    groups = defaultdict(list)
    for result in results:
        setups = (result.training or Setup({}), result.evaluation)
        groups[tuple(frozenset(setup.keys.items()) for setup in setups)].append(result)
    rows = [Row({}, group) for group in groups.values()]

    trained = [(row, setup) for row in rows if (setup := row.results[0].training)]
    training = differing_keys([setup for _, setup in trained])
    for row in rows:
        row.keys = dict.fromkeys(training[0] if training else (), "")
    for (row, _), keys in zip(trained, training, strict=True):
        row.keys |= keys
    evaluation = differing_keys([row.results[0].evaluation for row in rows])
    for row, keys in zip(rows, evaluation, strict=True):
        # Both commands have a `depth`, for example.
        row.keys |= {f"eval.{key}" if trained else key: value for key, value in keys.items()}
    return _in_order(rows)


def named_by(rows: Sequence[Row], keys: Sequence[str]) -> list[Row]:
    """Drops the other keys, such as those that follow from an experiment's arm."""
    known = ", ".join(rows[0].keys) or "nothing"
    if unknown := [key for key in keys if key not in rows[0].keys]:
        raise InputError(f"--by: the rows do not differ in {unknown[0]!r}, but in {known}")
    if len({tuple(row.keys[key] for key in keys) for row in rows}) < len(rows):
        raise InputError(f"--by {','.join(keys)} gives two rows one name. They differ in {known}")
    if unnamed := [row for row in rows if not any(row.keys[key] for key in keys)]:
        raise InputError(f"--by {','.join(keys)} gives no name to {unnamed[0].label}")
    for row in rows:
        row.keys = {key: row.keys[key] for key in keys}
    return _in_order(rows)


def _in_order(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: [_numbers_in_order(each) for each in row.keys.values()])


def _numbers_in_order(value: str) -> tuple[float, str]:
    try:
        return float(value), ""
    except ValueError:
        return float("inf"), value
