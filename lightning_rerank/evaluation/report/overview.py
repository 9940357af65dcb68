"""Several test sets in one table."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lightning_rerank.evaluation.caveats import MARK, Caveat, about, marked
from lightning_rerank.evaluation.names import RERANKED
from lightning_rerank.evaluation.report.table import TEST_COLUMNS, Table, cells_of
from lightning_rerank.evaluation.scoring import SYSTEMS, Scores
from lightning_rerank.evaluation.significance import PairedTest, corrected, only_ndcg_rises
from lightning_rerank.evaluation.spreadsheet import Cell


class _Row(NamedTuple):
    test_set: str
    measure: str
    means: list[float | None]
    test: PairedTest | None
    caveats: list[Caveat]


class Overview:
    """Each set is tested against its own reference. Holm's correction is for each measure."""

    def __init__(self, sets: Mapping[str, Scores]) -> None:
        self._sets = sets
        self._measures = list(next(iter(sets.values())).values[RERANKED])
        self._systems = [s for s in SYSTEMS if any(s in each.values for each in sets.values())]

    @property
    def verdict(self) -> str:
        name = self._measures[0]
        tests = {each: self._tests(each) for each in self._measures}
        clear = [test.difference.mean for test in tests[name].values() if test.significant]
        better = sum(mean > 0 for mean in clear)
        hollow = sum(
            only_ndcg_rises({each: tests[each][label] for each in scores.tests})
            for label, scores in self._sets.items()
        )
        untested = len(self._sets) - len(tests[name])
        return (
            f"After Holm's correction, {name} is significantly better on {better} of "
            f"{len(self._sets)} test sets, and worse on {len(clear) - better}."
            + f" On {hollow}, nDCG rises but weighted recall does not." * bool(hollow)
            + f" On {untested}, a test would mean nothing ({MARK})." * bool(untested)
        )

    def table(self) -> Table:
        rows = [
            [
                label if len(self._measures) == 1 else f"{label}: {name}",
                *(
                    "" if mean is None else marked(f"{mean:.4f}", caveats, system, name)
                    for system, mean in zip(self._systems, means, strict=True)
                ),
                *cells_of(test),
            ]
            for label, name, means, test, caveats in self._rows()
        ]
        header = ["test set", *(SYSTEMS[each] for each in self._systems), *TEST_COLUMNS]
        note = "Against the baseline, or else the first stage, with Holm's correction."
        if any(each.caveats for each in self._sets.values()):
            note += f" {MARK} See that test set's warnings."
        return Table(f"{', '.join(self._measures)} on each test set", header, rows, note)

    def records(self) -> Iterator[list[Cell]]:
        tested = ["difference", "low", "high", "p", "wins", "ties", "losses"]
        yield ["test set", "measure", *self._systems, *tested, "notes"]
        for label, name, means, test, caveats in self._rows():
            numbers = test.numbers if test else [None] * len(tested)
            yield [label, name, *means, *numbers, " ".join(map(str, caveats))]

    def _rows(self) -> Iterator[_Row]:
        for name in self._measures:
            tests = self._tests(name)
            for label, scores in self._sets.items():
                means = [scores.means.get(each, {}).get(name) for each in self._systems]
                caveats = about(scores.caveats, name, *self._systems)
                yield _Row(label, name, means, tests.get(label), caveats)

    def _tests(self, name: str) -> dict[str, PairedTest]:
        sets = self._sets.items()
        return corrected({label: each.tests[name] for label, each in sets if name in each.tests})
