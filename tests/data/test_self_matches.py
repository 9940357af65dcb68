import pytest

from lightning_rerank.data import self_matches


def run_of(qids, own_first):
    """Each query finds its answer and its own id, which the first `own_first` rank higher."""
    return {qid: {qid: 2 * (n < own_first), f"answer{qid}": 1} for n, qid in enumerate(qids)}


@pytest.mark.parametrize(
    ("qids", "own_first", "are_queries"),
    [
        (["post-1", "post-2"], 0, True),
        (["1", "2"], 2, False),
        (list(map(str, range(12))), 6, False),
        (list(map(str, range(12))), 7, True),
    ],
)
def test_equal_ids_in_a_run(qids, own_first, are_queries):
    qrels = {qid: {f"answer{qid}": 1} for qid in qids}
    run = run_of(qids, own_first)
    kept = self_matches.run_without(run, self_matches.in_run(run, qrels))
    assert kept == (qrels if are_queries else run)


@pytest.mark.parametrize("prefix", ["", "page-"])
def test_a_document_that_is_judged_relevant_stays(prefix):
    qids = [f"{prefix}{number}" for number in range(12)]
    assert not self_matches.in_run(run_of(qids, 12), {qid: {qid: 1} for qid in qids})
