"""Several test sets in one table."""

from collections.abc import Iterator, Mapping

from lightning_rerank.evaluation.names import RERANKED
from lightning_rerank.evaluation.report.table import TEST_COLUMNS, Table, cells_of
from lightning_rerank.evaluation.scoring import SYSTEMS, Scores
from lightning_rerank.evaluation.significance import PairedTest, corrected, only_ndcg_rises
from lightning_rerank.evaluation.spreadsheet import Cell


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
            only_ndcg_rises({each: tests[each][label] for each in tests}) for label in self._sets
        )
        return (
            f"After Holm's correction, {name} is significantly better on {better} of "
            f"{len(self._sets)} test sets, and worse on {len(clear) - better}."
        ) + f" On {hollow}, nDCG rises but weighted recall does not." * bool(hollow)

    def table(self) -> Table:
        rows = [
            [
                label if len(self._measures) == 1 else f"{label}: {name}",
                *("" if mean is None else f"{mean:.4f}" for mean in means),
                *cells_of(test),
            ]
            for label, name, means, test in self._rows()
        ]
        header = ["test set", *(SYSTEMS[each] for each in self._systems), *TEST_COLUMNS]
        note = "Against the baseline, or else the first stage, with Holm's correction."
        return Table(f"{', '.join(self._measures)} on each test set", header, rows, note)

    def records(self) -> Iterator[list[Cell]]:
        tested = ["difference", "low", "high", "p", "wins", "ties", "losses"]
        yield ["test set", "measure", *self._systems, *tested]
        for label, name, means, test in self._rows():
            yield [label, name, *means, *test.numbers]

    def _rows(self) -> Iterator[tuple[str, str, list[float | None], PairedTest]]:
        for name in self._measures:
            for label, test in self._tests(name).items():
                means = self._sets[label].means
                yield label, name, [means.get(each, {}).get(name) for each in self._systems], test

    def _tests(self, name: str) -> dict[str, PairedTest]:
        sets = self._sets.items()
        return corrected({key: each.significance[str(each.reference)][name] for key, each in sets})
