"""Testing every row against one of them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from lightning_rerank.comparison.rows import Row
from lightning_rerank.comparison.seed_noise import RowTest, row_test
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.names import RERANKED, SHUFFLED
from lightning_rerank.evaluation.significance import corrected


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
