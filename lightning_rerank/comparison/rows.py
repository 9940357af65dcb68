"""Runs that differ only in their seed as one row, and each row's test against the baseline."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, stdev

from msgspec import Struct

from lightning_rerank.comparison.differences import Keys, Setup, differing_keys
from lightning_rerank.comparison.results import Result
from lightning_rerank.comparison.seed_noise import RowTest, mean_by_qid, row_test
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.caveats import Caveat, is_void
from lightning_rerank.evaluation.files import PER_QUERY_FILE, RERANKED, SHUFFLED
from lightning_rerank.evaluation.significance import corrected


class Row(Struct):
    """`tests` are against the baseline, by system, with Holm's p-values."""

    keys: Keys
    results: list[Result]
    tests: dict[str, RowTest] = {}

    @property
    def label(self) -> str:
        label = ", ".join(f"{key}={value}" for key, value in self.keys.items() if value)
        return label or str(self.results[0].folder)

    @property
    def seconds(self) -> float | None:
        times = [result.seconds for result in self.results if result.seconds is not None]
        return fmean(times) if times else None

    @property
    def seeds(self) -> list[list[Result]]:
        """The runs of each. Running a seed again is no new draw, so its runs are averaged."""
        runs = defaultdict(list)
        for result in self.results:
            runs[result.seed].append(result)
        return list(runs.values())

    def scores(self, system: str) -> list[float]:
        """One for each seed."""
        scores = ([r.means[system] for r in runs if system in r.means] for runs in self.seeds)
        return [fmean(each) for each in scores if each]

    def mean(self, system: str) -> float | None:
        return fmean(scores) if (scores := self.scores(system)) else None

    def spread(self, system: str) -> float | None:
        return stdev(scores) if len(scores := self.scores(system)) > 1 else None

    def by_seed(self, system: str) -> list[dict[str, float]]:
        """Each seed's values by qid."""
        seeds = (mean_by_qid(r.by_qid.get(system, {}) for r in runs) for runs in self.seeds)
        return [values for values in seeds if values]

    @property
    def is_order_free(self) -> bool:
        return self.by_seed(SHUFFLED) == self.by_seed(RERANKED)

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

    @property
    def caveats(self) -> list[Caveat]:
        """One for each figure, as the seeds' own may differ in their counts."""
        found = {(c.figures, c.is_void): c for result in self.results for c in result.caveats}
        return list(found.values())

    @property
    def is_void(self) -> bool:
        return is_void(self.caveats, self.results[0].measure, RERANKED)

    def notes(self) -> Iterator[str]:
        yield from (str(caveat).removesuffix(".") for caveat in self.caveats)
        first, *others = self.results
        if not self.knows_its_queries:
            yield f"a run has no {PER_QUERY_FILE}, so its queries are unknown and it is not tested"
        elif not all(map(first.has_queries_of, others)):
            yield "its runs were scored on different queries, which adds to the spread"
        if len(self.seeds) < len(self.results):
            yield "a seed was run more than once, and its runs count as one"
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


def choose_baseline(rows: Sequence[Row], wanted: str | None) -> Row | None:
    """`wanted` is `none`, a folder that holds the row's runs, or `KEY=VALUE,...` from the table."""
    if wanted == "none" or (wanted is None and len(rows) == 1):
        return None
    if wanted is None:
        return rows[0]
    matches = [row for row in rows if _has_keys(row, wanted)] or [
        row for row in rows if _is_under(row, Path(wanted).expanduser().resolve())
    ]
    if len(matches) != 1:
        labels = "".join(f"\n  {row.label}" for row in matches or rows)
        raise InputError(f"--baseline {wanted} matches {len(matches)} rows. Name one of:{labels}")
    return matches[0]


def add_tests(rows: Sequence[Row], baseline: Row) -> None:
    """The tests that count seeds are one family for Holm's correction, and the others another."""
    families: dict[str, dict[tuple[int, str], RowTest]] = defaultdict(dict)
    repeated = []
    for number, row in enumerate(rows):
        if row is baseline or row.is_void or baseline.is_void or not row.has_queries_of(baseline):
            continue
        for system in (RERANKED, SHUFFLED):
            ours, theirs = row.by_seed(system), baseline.by_seed(system)
            if not ours or set(map(frozenset, ours)) != set(map(frozenset, theirs)):
                continue
            if system == SHUFFLED and row.is_order_free and baseline.is_order_free:
                repeated.append(row)  # The same test again, which must not count twice.
            else:
                test = row_test(ours, theirs)
                families[test.scope][number, system] = test
    for tests in families.values():
        for (number, system), test in corrected(tests).items():
            rows[number].tests[system] = test
    for row in repeated:
        row.tests[SHUFFLED] = row.tests[RERANKED]


def _has_keys(row: Row, wanted: str) -> bool:
    pairs = re.split(r",\s*(?=[\w.@]+=)", wanted)  # A list has commas of its own.
    return set(pairs) <= {f"{key}={value}" for key, value in row.keys.items()}


def _is_under(row: Row, folder: Path) -> bool:
    return any(result.folder.resolve().is_relative_to(folder) for result in row.results)
