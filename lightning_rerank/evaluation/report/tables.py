"""The tables of one test set."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.audit.findings import EFFECTS, Findings
from lightning_rerank.evaluation.caveats import MARK, Caveat, about, marked
from lightning_rerank.evaluation.files import MEASURE, RERANKED, Cell
from lightning_rerank.evaluation.metrics import JUDGED
from lightning_rerank.evaluation.report.table import TEST_COLUMNS, Table, cells_of
from lightning_rerank.evaluation.scoring import SYSTEMS, Scores
from lightning_rerank.evaluation.significance import PairedTest, corrected, only_ndcg_rises
from lightning_rerank.ranking.consistency import Curve

_QUERIES_ONLY = "Only the queries are tested: another training seed may give another result."


def _against(scores: Scores, other: str | None) -> Table:
    systems, means = [other, RERANKED] if other else [RERANKED], scores.means
    tests = scores.significance.get(other, {}) if other else {}
    rows = [
        [
            scores.label(name),
            *(f"{means[each][name]:.4f}" for each in systems),
            *cells_of(tests.get(name)),
        ]
        for name in means[RERANKED]
    ]
    if JUDGED not in means[RERANKED]:
        rows.append([JUDGED, *(f"{scores.judged[each]:.4f}" for each in systems)])
    header = ["", *map(scores.label, systems)]
    if not (other and tests):
        return Table("Scores", header, rows)
    return Table(f"Against the {SYSTEMS[other]}", header + TEST_COLUMNS, rows, _QUERIES_ONLY)


def segment_tables(scores: Scores) -> Iterator[Table]:
    """One for each measure. Only the first is tested."""
    for name in scores.values[RERANKED] if scores.segments else ():
        is_tested = name == scores.measure and name in scores.tests
        rows = [
            [
                f"{label} ({segment.queries})",
                *(f"{means[name]:.4f}" for means in segment.means.values()),
                *(cells_of(segment.significance) if is_tested else []),
            ]
            for label, segment in scores.segments.items()
        ]
        header = ["segment (queries)", *map(scores.label, scores.values)]
        table = Table(f"{scores.label(name)} by segment", header, rows)
        if is_tested:
            note = f"Tested against the {SYSTEMS[str(scores.reference)]}, with Holm's correction."
            table = table._replace(header=header + TEST_COLUMNS, note=note)
        yield table


def method_table(evaluation: Evaluation) -> Table:
    scores = evaluation.scores
    rows = [
        [label, f"{each.means[scores.measure]:.4f}", *cells_of(each.significance)]
        for label, each in evaluation.methods.items()
    ]
    note = f"Tested against {RERANKED}, with Holm's correction. {_QUERIES_ONLY}"
    return Table("Methods", ["method", scores.measure_label, *TEST_COLUMNS], rows, note)


def cost_table(evaluation: Evaluation) -> Table:
    scores, methods = evaluation.scores, evaluation.methods
    decodes = any(each.cost.replies for each in methods.values())
    rows = [
        [
            label,
            f"{each.means[scores.measure]:.4f}",
            *(f"{count:,}" for count in (each.cost.prompts, each.cost.passes, each.cost.tokens)),
            f"{each.cost.seconds:,.1f}",
            *([f"{each.cost.repairs:,} of {each.cost.replies:,}"] if each.cost.replies else []),
        ]
        for label, each in methods.items()
    ]
    costs = ["prompts", "passes", "tokens", "seconds", *["repairs"] * decodes]
    header = ["method", scores.measure_label, *costs]
    return Table("Cost", header, rows, "Seconds are summed over the devices.")


def curve_table(title: str, curve: Curve) -> Table:
    rows = [
        [str(count), *(f"{value:.4f}" for value in values)]
        for count, values in enumerate(zip(*curve.values(), strict=True), 1)
    ]
    return Table(title, ["shuffles", *curve], rows)


def calibration_table(evaluation: Evaluation, width: int) -> Table:
    rows = [[name, f"{value:.4f}"] for name, value in evaluation.calibrations.items()]
    header = [f"the top {width}, reranked in one prompt", evaluation.scores.measure_label]
    return Table("Calibration", header, rows, "Choose λ on validation data, never on test.")


def audit_tables(audit: Findings, scores: Scores) -> list[Table]:
    orders = [[scores.label(name), f"{each:.4f}"] for name, each in audit.by_order.items()]
    effects = [[EFFECTS[name], *cells_of(test)[:2]] for name, test in audit.effects.items()]
    effects += [
        [f"{MEASURE}, slope for each position", f"{audit.position_slope:+.4f}"],
        ["best minus worst position, for each query", f"{audit.position_spread:.4f}"],
        ["Kendall's tau between shuffles (1 is unbiased)", f"{audit.tau_between_shuffles:.4f}"],
    ]
    note = f"On {audit.queries} lists of {audit.size}. The p-values have Holm's correction."
    return [
        Table("Position bias", ["", "mean [95% interval]", "p"], effects, note),
        Table("Input order, on the audit's lists", ["", f"{MEASURE} [95% interval]"], orders),
    ]


def main_tables(evaluation: Evaluation) -> Iterator[Table]:
    """All but those of the segments, which may be many."""
    scores, methods = evaluation.scores, evaluation.methods
    others = [system for system in reversed(scores.values) if system != RERANKED]  # Baseline first.
    yield from [_against(scores, other) for other in others] or [_against(scores, None)]
    if len(methods) > 1:
        yield method_table(evaluation)
    if methods:
        yield cost_table(evaluation)
    for label, each in methods.items():
        if each.curve:
            yield curve_table(f"{scores.measure_label} by shuffles: {label}", each.curve)
    if attention := evaluation.outcome.attention:
        yield calibration_table(evaluation, attention.width)
    if evaluation.audit:
        yield from audit_tables(evaluation.audit, scores)


def per_query_rows(evaluation: Evaluation) -> Iterator[list[Cell]]:
    texts = {each.qid: [each.query, each.segment] for each in evaluation.test.lists}
    columns = {
        f"{system} {name}": by_qid
        for system, measures in evaluation.values.items()
        for name, by_qid in measures.items()
    }
    yield ["qid", "query", "segment", *columns]
    for qid in next(iter(columns.values())):
        yield [qid, *texts.get(qid, ["", ""]), *(by_qid[qid] for by_qid in columns.values())]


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
        ndcg_only = sum(
            only_ndcg_rises({each: tests[each][label] for each in scores.tests})
            for label, scores in self._sets.items()
        )
        untested = len(self._sets) - len(tests[name])
        return (
            f"After Holm's correction, {name} is significantly better on {better} of "
            f"{len(self._sets)} test sets, and worse on {len(clear) - better}."
            + f" On {ndcg_only}, nDCG rises but weighted recall does not." * bool(ndcg_only)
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
