import re
from pathlib import Path

import ir_measures
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_rerank.data.trec import read_qrels, read_run
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import (
    JUDGED,
    WEIGHTED_RECALL,
    check_measures,
    means,
    measure_per_query,
)
from lightning_rerank.evaluation.significance import paired_tests, verdict

TREC_EVAL = Path(__file__).parents[3] / "shared" / "data" / "trec_eval"


def test_the_threshold_reaches_only_binary_measures_with_none_of_their_own():
    run, qrels = {"q": {"a": 3.0, "b": 2.0, "c": 1.0}}, {"q": {"a": 1, "b": 2}}
    names = ["RR@10", "P(rel=1)@1", "nDCG@1", "NumRet", JUDGED]
    values = measure_per_query(run, qrels, names, relevant_from=2, depths=[1], shares=[1])
    assert means(values) == {
        "RR(rel=2)@10": 0.5,
        "P@1": 1,
        "nDCG@1": 0.5,
        "NumRet": 3,
        "Judged@10": 2 / 3,
        "R(rel=2)@1": 0,
        WEIGHTED_RECALL: 0,
    }


def test_a_jump_for_shallow_users_is_no_gain_in_weighted_recall():
    qrels = {f"q{index}": {f"hit{hit}": 1 for hit in range(10)} for index in range(20)}

    def scored(shallow, deep):
        """Each query has `shallow` of its ten hits in the top 5, and `deep` in the top 50."""
        run = {}
        for qid, found in zip(qrels, deep, strict=True):
            ranks = [*range(shallow), *range(20, 20 + found - shallow)]
            docids = [f"hit{ranks.index(r)}" if r in ranks else f"miss{r}" for r in range(50)]
            run[qid] = {docid: -float(rank) for rank, docid in enumerate(docids)}
        return measure_per_query(run, qrels, ["nDCG@10"], depths=[5, 50], shares=[0.2, 0.8])

    old, new = scored(2, [4] * 20), scored(3, [4, 4, 4, 4, 3] * 4)
    assert list(means(old).values())[1:] == pytest.approx([0.20, 0.40, 0.360])
    assert list(means(new).values())[1:] == pytest.approx([0.30, 0.38, 0.364])
    assert "nDCG rises, but weighted recall does not: +0.0040" in verdict(paired_tests(new, old))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depths": [5, 50], "shares": [1.0]}, "one share for each depth"),
        ({"depths": [0], "shares": [1.0]}, "depths must be at least 1"),
        ({"depths": [5, 50], "shares": [20, 80]}, "sum to 1"),
        ({"depths": [5, 50], "shares": [-1, 2]}, "at least 0"),
        ({"depths": [5], "shares": [float("nan")]}, "sum to 1"),
        ({"relevant_from": 0}, "threshold must be at least 1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        check_measures(["AP"], **options)


DOCIDS = st.sampled_from("abcdefgh")
NAMES = ["nDCG@3", "P@2", "R@3", "AP@2", "RR@3", "Success@1", "Judged@2"]
NAMES += ["AP", "P(judged_only=True)@2"]  # These look past any cutoff.


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.dictionaries(DOCIDS, st.sampled_from([0, 1, 1 + 1e-12, 2, 1e300, 1e301]), min_size=4),
    st.dictionaries(DOCIDS, st.integers(0, 2), min_size=2),
    st.sampled_from(NAMES),
)
def test_skipping_the_tail_changes_no_value_even_with_ties(scores, labels, name):
    run, qrels = {"q": scores}, {"q": labels}
    expected = ir_measures.parse_measure(name).calc_aggregate(qrels, run)
    assert measure_per_query(run, qrels, [name]) == {name: {"q": expected}}


@pytest.mark.skipif(not TREC_EVAL.is_dir(), reason="trec_eval's files are not in ../shared/data")
@pytest.mark.parametrize(
    ("output", "qrels", "run", "relevant_from"),
    [
        ("out.test.aq", "qrels.test", "results.test", 1),
        ("out.test.aqc", "qrels.test", "results.trunc", 1),
        ("out.test.aql", "qrels.rel_level", "results.test", 2),
    ],
)
def test_trec_evals_expected_outputs(output, qrels, run, relevant_from):
    run, qrels = read_run(TREC_EVAL / run), read_qrels(TREC_EVAL / qrels)
    shared = r"map|Rprec|bpref|recip_rank|infAP|ndcg|num_ret|set_(P|recall|map|F)"
    shared += r"|(P|recall|ndcg_cut|map_cut|success)_\d+"
    rows = [line.split() for line in (TREC_EVAL / output).read_text().splitlines()]
    rows = [row for row in rows if re.fullmatch(shared, row[0])]
    assert len(rows) > 140
    for trec_name, qid, expected in rows:
        names = [str(each) for each in ir_measures.parse_trec_measure(trec_name)]
        values = measure_per_query(run, qrels, names, relevant_from=relevant_from)
        ((name, mean),) = means(values).items()
        found = mean if qid == "all" else values[name][qid]
        assert found == pytest.approx(float(expected), abs=5.1e-5), (trec_name, qid)
