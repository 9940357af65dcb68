"""What a ranking is scored on."""

from collections.abc import Collection
from itertools import islice
from typing import NamedTuple

from lightning_rerank.data import self_matches
from lightning_rerank.data.lists import Qrels, RankingList, Run
from lightning_rerank.data.splits import read_split
from lightning_rerank.data.trec import check_run_ids, read_qrels, read_run
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import judgements
from lightning_rerank.settings.evaluation import EvaluationSettings


class TestSet(NamedTuple):
    lists: list[RankingList]
    qrels: Qrels
    against: str
    """What `qrels` are, in words."""
    baseline: Run | None = None
    unlisted: int = 0
    """How many other queries the qrels judge."""
    self_matches: Collection[str] = ()
    """The qids whose own query is a result that no ranking is scored on."""


def read_test_set(settings: EvaluationSettings, run: Run | None = None) -> TestSet:
    """`run` is what `settings.run` holds."""
    baseline = read_run(settings.baseline) if settings.baseline else None
    test = _read_labelled(settings, run)
    for path, each in ((settings.run, run), (settings.baseline, baseline)):
        if each is not None and each.keys().isdisjoint(test.qrels):
            raise InputError(f"No query in {path} has labels: set data.qrels to its qrels")
    qids = self_matches.in_lists(test.lists, test.qrels)
    for each in filter(None, (run, baseline)):
        qids |= self_matches.in_run(each, test.qrels)
    return test._replace(
        lists=self_matches.lists_without(test.lists, qids),
        baseline=baseline and self_matches.run_without(baseline, qids),
        self_matches=qids,
    )


def _read_labelled(settings: EvaluationSettings, run: Run | None) -> TestSet:
    data = settings.data
    if run is not None and data.qrels and not data.test:
        qrels = read_qrels(data.qrels)
        if data.limit:
            qrels = {qid: qrels[qid] for qid in islice(run, data.limit) if qid in qrels}
        return TestSet([], qrels, "the full qrels")
    split = read_split(data, "test")
    against = "the labels inside the lists" if split.qrels is None else "the full qrels"
    if run is None:
        check_run_ids(split.lists)
    qrels = judgements(*split)
    unlisted = len(split.qrels) - len(qrels) if split.qrels and not data.limit else 0
    return TestSet(split.lists, qrels, against, unlisted=unlisted)
