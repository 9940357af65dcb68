"""From runs to the numbers in `metrics.json`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from lightning_rerank.data.lists import Qrels, RankingList, Run
from lightning_rerank.evaluation.caveats import MARK, Caveat, find_caveats, is_void, marked
from lightning_rerank.evaluation.files import BASELINE, FIRST_STAGE, RERANKED
from lightning_rerank.evaluation.metrics import (
    JUDGED,
    PerQuery,
    first_stage_run,
    means,
    measure,
    measure_per_query,
    missing_queries,
)
from lightning_rerank.evaluation.significance import (
    PairedTest,
    corrected,
    paired_test,
    paired_tests,
    verdict,
)
from lightning_rerank.evaluation.testset import TestSet
from lightning_rerank.settings.evaluation import EvaluationSettings

NO_SEGMENT = "(none)"

SYSTEMS = {FIRST_STAGE: "first stage", BASELINE: "baseline", RERANKED: "reranked"}

Means = dict[str, float]


def by_segment(values: PerQuery, lists: Sequence[RankingList]) -> dict[str, PerQuery]:
    """Each segment's own queries, in the order of their names. Empty if no list has a segment."""
    segment_of = {ranking.qid: ranking.segment for ranking in lists if ranking.segment}
    if not segment_of:
        return {}
    segments: dict[str, PerQuery] = defaultdict(dict)
    for name, by_qid in values.items():
        for qid, value in by_qid.items():
            segments[segment_of.get(qid, NO_SEGMENT)].setdefault(name, {})[qid] = value
    return dict(sorted(segments.items()))


class Segment(Struct, omit_defaults=True):
    queries: int
    means: dict[str, Means]
    significance: PairedTest | None = None
    """On the first measure, with Holm's correction over the segments."""


class Scores(NamedTuple):
    """One test set's systems: the first stage and the baseline, if any, and the result."""

    runs: dict[str, Run]
    values: dict[str, PerQuery]
    judged: dict[str, float]
    missing: dict[str, list[str]]
    significance: dict[str, dict[str, PairedTest]]
    """The result against each other system, by measure. What is void is not tested."""
    segments: dict[str, Segment]
    caveats: list[Caveat]
    warnings: list[str]

    @property
    def means(self) -> dict[str, Means]:
        return {system: means(values) for system, values in self.values.items()}

    @property
    def measure(self) -> str:
        """The one that verdicts are on."""
        return next(iter(self.values[RERANKED]))

    @property
    def measure_label(self) -> str:
        return self.label(self.measure)

    @property
    def reference(self) -> str | None:
        """The system to beat."""
        return next(reversed(self.significance), None)

    @property
    def tests(self) -> dict[str, PairedTest]:
        """Against the reference, by measure."""
        return self.significance[self.reference] if self.reference else {}

    @property
    def verdict(self) -> str:
        if is_void(self.caveats, self.measure, RERANKED):
            return f"No verdict: {self.measure}{MARK} means nothing here."
        if self.reference:
            return verdict(self.tests, f"the {SYSTEMS[self.reference]}")
        result = f"{self.measure} is {self.means[RERANKED][self.measure]:.4f}."
        if void := [self.label(system) for system in self.values if system != RERANKED]:
            return (
                f"{result} A gain over the {' or the '.join(void)} would mean nothing here. "
                "To test it against a real ranking, set baseline=."
            )
        return f"{result} To test it against another ranking, add data.test= or baseline=."

    def label(self, figure: str) -> str:
        """What a system or a measure is shown as."""
        return marked(SYSTEMS.get(figure, figure), self.caveats, figure)


def score_run(run: Run, test: TestSet, settings: EvaluationSettings) -> Scores:
    others = {FIRST_STAGE: first_stage_run(test.lists), BASELINE: test.baseline}
    runs = {system: each for system, each in others.items() if each} | {RERANKED: run}
    values = {
        system: measure_per_query(each, test.qrels, settings.metrics, **settings.measuring)
        for system, each in runs.items()
    }
    missing = {system: missing_queries(each, test.qrels) for system, each in runs.items()}
    given = {system: each for system, each in runs.items() if system != FIRST_STAGE}
    caveats = find_caveats(test.lists, test.qrels, settings.metrics, given, **settings.measuring)
    tested = {name: each for name, each in values[RERANKED].items() if not is_void(caveats, name)}
    scores = Scores(
        runs,
        values,
        judged={
            system: measure(each, test.qrels, [JUDGED])[JUDGED] for system, each in runs.items()
        },
        missing={system: qids for system, qids in missing.items() if qids},
        significance={
            system: paired_tests(tested, values[system])
            for system in runs
            if system != RERANKED and not is_void(caveats, system, RERANKED)
        },
        segments={},
        caveats=caveats,
        warnings=list(_warnings(run, missing, test.qrels)),
    )
    return scores._replace(segments=_segments(scores, test))


def _segments(scores: Scores, test: TestSet) -> dict[str, Segment]:
    parts = {system: by_segment(values, test.lists) for system, values in scores.values.items()}
    name, reference = scores.measure, scores.reference
    segments = {
        segment: Segment(len(values[name]), {each: means(parts[each][segment]) for each in parts})
        for segment, values in parts[RERANKED].items()
    }
    if reference and name in scores.tests:
        ours, theirs = parts[RERANKED], parts[reference]
        tests = {key: paired_test(ours[key][name], theirs[key][name]) for key in segments}
        for key, result in corrected(tests).items():
            segments[key].significance = result
    return segments


def _warnings(run: Run, missing: Mapping[str, list[str]], qrels: Qrels) -> Iterator[str]:
    if all(qrels[qid].keys().isdisjoint(run[qid]) for qid in run.keys() & qrels.keys()):
        yield "No document in the run is judged. Do the qrels use the same docids?"
    for system, where in ((RERANKED, "run"), (BASELINE, "baseline")):
        if qids := missing.get(system):
            some = ", ".join(qids[:5]) + (", ..." if qids[5:] else "")
            yield (
                f"There are {len(qrels)} judged queries. "
                f"{len(qids)} of them are not in the {where}, and count as zero: {some}"
            )
    if unjudged := len(run.keys() - qrels.keys()):
        yield f"{unjudged} other queries in the run are not scored."
