import json
import random
from pathlib import Path

import pytest

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.splits import read_split
from lightning_rerank.evaluation.caveats import find_caveats
from lightning_rerank.evaluation.metrics import judgements, measure
from tests import tiny

DATA = Path(__file__).parents[3] / "shared" / "data"
FIRST, SECOND, LAST = [1, 0, 0], [0, 1, 0], [0, 0, 1]
FALLING = [3.0, 2.0, 1.0]


def make_lists(rows, scores=None):
    def candidates(qid, labels):
        for n, label in enumerate(labels):
            yield Candidate(f"d{n}", f"text {qid} {n}", label=label, score=scores and scores[n])

    return [RankingList(str(n), "q", tuple(candidates(n, row))) for n, row in enumerate(rows)]


def found(lists, measures=("nDCG@10",), qrels=None, **options):
    caveats = find_caveats(lists, judgements(lists, qrels), measures, **options)
    return {figure: caveat for caveat in caveats for figure in caveat.figures}


def read(path, *overrides):
    data = tiny.settings(f"data.test={path}", *overrides).data
    return read_split(data, "test")


@pytest.mark.parametrize(
    ("rows", "scores", "is_marked"),
    [
        ([FIRST] * 99 + [SECOND], None, True),
        ([FIRST] * 99 + [SECOND], FALLING, True),
        ([LAST] * 99 + [SECOND], None, True),
        ([FIRST] * 93 + [SECOND] * 7, None, True),
        ([FIRST] * 20 + [[0, 0, 0]] * 80, None, True),
        ([[4, 3, 2, 1, 0]] * 5, None, True),
        ([FIRST] * 93 + [SECOND] * 7, FALLING, False),
        ([FIRST] * 850 + [SECOND] * 150, None, False),
        ([FIRST] * 19, None, False),
    ],
)
def test_a_first_stage_that_is_the_labels_order(rows, scores, is_marked):
    caveats = found(make_lists(rows, scores))
    assert list(caveats) == ["first_stage"] * is_marked
    assert all("sorted by label" in each.reason for each in caveats.values())


def test_a_good_first_stage_is_hardly_ever_doubted_on_few_lists():
    rng = random.Random(0)
    samples = (rng.choices([[1, 0], [0, 1]], [76, 24], k=rng.randint(1, 60)) for _ in range(300))
    assert sum(bool(found(make_lists(rows))) for rows in samples) <= 3


def test_equal_scores_are_no_ranking():
    lists, tied = make_lists([FIRST, SECOND]), {"0": {"d0": 0.0, "d1": 0.0}}
    assert not found(make_lists([FIRST, SECOND], FALLING))
    assert "arbitrary" in found(make_lists([FIRST, SECOND], [0.0] * 3))["first_stage"].reason
    assert list(found(lists, runs={"baseline": tied})) == ["baseline"]


@pytest.mark.parametrize("negatives", [1, 7])
def test_an_order_that_a_reader_made_up_is_no_first_stage(tmp_path, negatives):
    rows = (
        {"query": f"q{n}", "pos": [f"yes {n}"], "neg": [f"no {n} {i}" for i in range(negatives)]}
        for n in range(12)
    )
    (path := tmp_path / "bge.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "arbitrary" in found(read(path).lists)["first_stage"].reason


@pytest.mark.parametrize(
    ("rows", "is_void"),
    [
        ([[1, 1, 1], [1]], {"nDCG@10": True, "RR": True}),
        ([[1, 3, 2]], {"RR": True}),
        ([[1, 1], [0, 0]], {"nDCG@10": True, "RR": True}),
        ([[0, 0]], {"nDCG@10": True, "RR": True}),
        ([[1, 1, 1], SECOND], {"nDCG@10": False, "RR": False}),
        ([[1, 1, 1], *[SECOND] * 20], {}),
    ],
)
def test_lists_on_which_any_order_scores_the_same(rows, is_void):
    caveats = found(make_lists(rows), ["nDCG@10", "RR", "Judged@10", "NumRet"])
    assert {name: caveat.is_void for name, caveat in caveats.items()} == is_void


def test_a_run_that_chose_its_own_documents_earns_its_score():
    qrels = {"1": {"a": 1.0}, "2": {"b": 1.0}}
    assert not find_caveats([], qrels, ["P@1"], {"reranked": {"1": {"a": 1}, "2": {"x": 1}}})


def test_a_threshold_that_no_label_reaches():
    measures = ["nDCG@10", "AP", "RR(rel=1)", "P(rel=3)@5"]
    caveats = found(make_lists([SECOND]), measures, relevant_from=2, depths=[1], shares=[1])
    assert caveats.keys() == {"AP(rel=2)", "P(rel=3)@5", "R(rel=2)@1", "WeightedRecall"}
    assert "no label reaches 3, as the highest is 1" in caveats["P(rel=3)@5"].reason


@pytest.mark.parametrize("highest", [0.3, 1.0])
def test_rates_suit_ndcg_and_no_binary_measure(highest):
    caveats = found(make_lists([[0.01, highest, 0.0]]), ["nDCG@10", "RR"])
    assert list(caveats) == ["RR"]
    assert "rates between 0 and 1" in caveats["RR"].reason


@pytest.mark.parametrize("highest", [2.5, 2500])
def test_a_threshold_applies_to_the_labels_and_not_to_their_scaled_gains(highest):
    run, qrels = {"q": {"a": 3, "b": 2, "c": 1}}, {"q": {"a": 0.5, "b": 1.5, "c": highest}}
    values = measure(run, qrels, ["RR", "RR(rel=2)", "nDCG@1"])
    expected = {"RR": 1 / 2, "RR(rel=2)": 1 / 3, "nDCG@1": 0.5 / highest}
    assert values == pytest.approx(expected, abs=1e-3)


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the collections beside the repository")
def test_real_first_stages_are_not_marked():
    assert not found(read(DATA / "selqa" / "val.jsonl").lists, ["nDCG@10", "RR"])
    dl21 = DATA / "trec-dl21"
    lists, qrels = read(dl21 / "splade.top100.jsonl.gz", f"data.qrels={dl21 / 'qrels.txt'}")
    assert not found(lists, ["nDCG@10", "AP"], qrels)
