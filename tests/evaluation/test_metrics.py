import random
import re
from math import log2
from pathlib import Path

import pytest

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.readers import read_lists
from lightning_rerank.data.trec import read_qrels, read_run, relabel
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import check_measures, first_stage_run, judgements, measure

SHARED = Path(__file__).parents[3] / "shared" / "data"
DL19 = SHARED / "trec-dl19"
needs_collections = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the real collections are not in ../shared/data"
)


def ranking(qid, key, values):
    candidates = (Candidate(f"d{i}", "", **{key: value}) for i, value in enumerate(values))
    return RankingList(qid, "tides", tuple(candidates))


def ndcg(run, qrels):
    return measure(run, qrels, ["nDCG@10"])["nDCG@10"]


def ndcg_in_order(lists, qrels=None):
    return ndcg(first_stage_run(lists), judgements(lists, qrels))


def exact_ndcg(gains):
    def dcg(gains):
        return sum(gain / log2(rank + 2) for rank, gain in enumerate(gains[:10]))

    return dcg(gains) / dcg(sorted(gains, reverse=True))


def test_judgements_are_the_full_qrels_of_the_lists_queries():
    lists = [ranking("q", "label", [1]), ranking("unjudged", "label", [1])]
    qrels = {"q": {"unretrieved": 2}, "other": {"d0": 1}}
    assert judgements(lists, qrels) == {"q": {"unretrieved": 2}}
    assert judgements(lists, {}) == {}


def test_without_qrels_the_lists_judge_themselves():
    lists = [
        ranking("graded", "label", [2, None]),
        ranking("zero", "label", [0]),
        ranking("taught", "teacher_score", [-0.5, 0.0]),
        ranking("bare", "score", [3.0]),
        ranking("empty", "label", []),
    ]
    assert judgements(lists, None) == {
        "graded": {"d0": 2},
        "zero": {"d0": 0},
        "taught": {"d0": 0, "d1": 0.5},
    }


def test_a_candidate_without_a_label_is_unjudged_and_never_relevant():
    lists = [ranking("q", "label", [None, 1, None, 0])]
    assert measure(first_stage_run(lists), judgements(lists, None), ["Judged@10"]) == {
        "Judged@10": 0.5
    }
    assert ndcg_in_order([ranking("q", "teacher_score", [-1, -2, None])]) == 1


def test_the_first_stage_is_the_input_order_whatever_the_scores():
    scores = first_stage_run([ranking("q", "score", [0.1, 0.1, None, 9.0])])["q"]
    assert scores["d0"] > scores["d1"] > scores["d2"] > scores["d3"]


def test_values_worked_out_by_hand_under_canonical_names():
    run = {"q": {"a": 3.0, "b": 2.0, "c": 1.0}}
    qrels = {"q": {"a": -2.0, "b": 1.0, "c": 2.0, "unretrieved": 3.0}}
    assert measure(run, qrels, ["NDCG@10", "MRR@10", "RR(rel=2)"]) == pytest.approx(
        {
            "nDCG@10": (1 / log2(3) + 2 / 2) / (3 + 2 / log2(3) + 1 / 2),
            "RR@10": 1 / 2,
            "RR(rel=2)": 1 / 3,
        }
    )


def test_the_mean_is_over_the_judged_queries():
    run = {"found": {"a": 1.0}, "empty": {}, "unjudged": {"a": 1.0}}
    qrels = {qid: {"a": 1.0} for qid in ("found", "empty", "absent", "also absent")}
    names = ["nDCG@10", "RR@10", "Judged@1"]
    assert measure(run, qrels, names) == dict.fromkeys(names, 0.25)
    assert measure({}, qrels, names) == dict.fromkeys(names, 0.0)


@pytest.mark.parametrize("scale", [1e-6, 1, 7.5, 1e12, 1e300])
def test_real_and_huge_labels_keep_ndcg(scale):
    generator = random.Random(0)
    for _ in range(20):
        labels = [scale * generator.random() ** 3 for _ in range(30)]
        found = ndcg_in_order([ranking("q", "label", labels)])
        assert found == pytest.approx(exact_ndcg(labels), abs=1e-3)


@pytest.mark.parametrize(
    ("labels", "gains"),
    [([-3.5, -0.5, -2.5], [0, 3, 1]), ([-1, 0.5, 1], [0, 0.5, 1]), ([-9e9, 1, 2], [0, 1, 2])],
)
def test_only_negative_fractions_shift_the_labels(labels, gains):
    found = ndcg_in_order([ranking("q", "label", labels)])
    assert found == pytest.approx(exact_ndcg(gains), abs=1e-3)


@pytest.mark.parametrize("labels", [[0, 0], [-1], [-3, -5], [-0.5, -0.5]])
def test_a_query_with_nothing_relevant_scores_zero(labels):
    run = first_stage_run([ranking("q", "label", labels), ranking("r", "label", [1])])
    qrels = {"q": dict(zip(run["q"], labels, strict=True)), "r": {"d0": 1}}
    assert measure(run, qrels, ["nDCG@10"]) == {"nDCG@10": 0.5}


def test_a_lists_own_negative_ranks_still_state_an_order():
    assert ndcg_in_order([ranking("q", "teacher_score", [-1, -2, -3])]) == 1
    assert ndcg_in_order([ranking("q", "teacher_score", [-3, -2, -1])]) < 0.7


def test_a_mean_over_no_queries_is_refused():
    with pytest.raises(InputError, match="no query has labels"):
        ndcg({"q": {"a": 1.0}}, {})


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("ndcg@10", "not found"),
        ("nDCG@", "parsing"),
        ("nDCG@0", "at least 1"),
        ("P", "needs a cutoff"),
        ("AP(rel=0)", "positive"),
        ("ERR@10", "numeric qids"),
    ],
)
def test_a_bad_measure_is_named(name, reason):
    with pytest.raises(InputError, match=f"measure '{re.escape(name)}' .*{reason}"):
        check_measures(["nDCG@10", "AP(rel=2)", "R@100", name])


@needs_collections
@pytest.mark.parametrize(
    ("name", "reference"),
    [("bm25.top100", 0.5058), ("rankvicuna.bm25", 0.6665), ("gpt-3.5-turbo.bm25", 0.6799)],
)
def test_published_dl19_runs(name, reference):
    assert (
        round(ndcg(read_run(DL19 / f"{name}.run"), read_qrels(DL19 / "qrels.txt")), 4) == reference
    )


@needs_collections
def test_dl19_lists_against_the_full_qrels_and_against_their_own_labels():
    qrels = read_qrels(DL19 / "qrels.txt")
    lists = [relabel(each, qrels[each.qid]) for each in read_lists(DL19 / "bm25.top100.jsonl.gz")]
    assert round(ndcg_in_order(lists, qrels), 4) == 0.5058
    assert round(ndcg_in_order(lists), 4) == 0.5456


@needs_collections
def test_selqa_first_stage():
    assert round(ndcg_in_order(read_lists(SHARED / "selqa" / "test.jsonl")), 4) == 0.8713
