import hashlib
import os
import subprocess
import sys
from itertools import combinations, pairwise
from statistics import mean

import pytest

from lightning_rerank.data.stdlib import code_search
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import first_stage_run, measure


@pytest.fixture(scope="module")
def splits():
    return {split: code_search(split) for split in ("train", "val", "test")}


def answer_rank(ranking):
    return ranking.labels.index(1) if 1 in ranking.labels else None


def test_the_splits_are_near_70_10_20(splits):
    sizes = [len(lists) for lists, _ in splits.values()]
    assert 3000 < sum(sizes) < 4500
    assert [size / sum(sizes) for size in sizes] == pytest.approx([0.7, 0.1, 0.2], abs=0.03)


def test_the_splits_share_no_package_query_or_code(splits):
    def contents(lists):
        candidates = [candidate for ranking in lists for candidate in ranking.candidates]
        packages = {candidate.docid.partition(".")[0] for candidate in candidates}
        return packages | {each.text for each in candidates} | {each.query for each in lists}

    for one, other in combinations([contents(lists) for lists, _ in splits.values()], 2):
        assert not one & other


def test_lists_hold_distinct_candidates_labelled_as_in_the_qrels(splits):
    for (lists, qrels), depth in zip(splits.values(), (50, 10, 10), strict=True):
        assert len({ranking.query for ranking in lists}) == len(qrels) == len(lists)
        for ranking in lists:
            candidates = ranking.candidates
            assert len({candidate.text for candidate in candidates}) == depth
            assert ranking.labels == [qrels[ranking.qid].get(each.docid, 0) for each in candidates]
            scores = [candidate.score for candidate in candidates]
            assert scores == sorted(scores, reverse=True)


def test_no_list_is_given_an_answer_that_bm25_missed(splits):
    def missed(split):
        return mean(answer_rank(ranking) is None for ranking in splits[split][0])

    assert 0.1 < missed("train") < 0.3
    assert 0.2 < missed("val") < 0.5
    assert 0.2 < missed("test") < 0.5


def test_a_known_function(splits):
    lists = {ranking.qid: ranking for lists, _ in splits.values() for ranking in lists}
    ranking = lists["heapq.heappush"]
    answer = ranking.candidates[answer_rank(ranking)]
    assert ranking.query == "Push item onto heap, maintaining the heap invariant."
    assert answer.text.startswith("def heappush(heap, item):\n    heap.append(item)\n")
    assert "numbers.Complex.conjugate" not in lists  # Documented, but it only raises.


def test_answers_are_dedented_and_do_not_quote_their_query(splits):
    lists, _ = splits["train"]
    answers = [(each.query, c.text) for each in lists for c in each.candidates if c.label]
    assert all(code.startswith(("def ", "async def ")) for _, code in answers)
    assert mean(query in " ".join(code.split()) for query, code in answers) < 0.002


def test_ties_are_broken_by_the_passages_alone(splits):
    lists, _ = splits["test"]
    pairs = (pair for ranking in lists for pair in pairwise(ranking.candidates))
    ties = [(first, second) for first, second in pairs if first.score == second.score]
    assert any(first.label or second.label for first, second in ties)
    assert all(first.tiebreak < second.tiebreak for first, second in ties)


def test_the_first_lists_come_from_many_packages(splits):
    lists, _ = splits["train"]
    assert len({ranking.qid.partition(".")[0] for ranking in lists[:100]}) > 25


def test_bm25_is_a_fair_first_stage(splits):
    lists, qrels = splits["val"]
    assert 0.48 < measure(first_stage_run(lists), qrels, ["nDCG@10"])["nDCG@10"] < 0.57


def test_another_process_builds_the_same_data_without_torch(splits):
    script = (
        "import hashlib, sys; from lightning_rerank.data.stdlib import code_search; "
        "print(hashlib.sha256(repr(code_search('val')).encode()).hexdigest(), "
        "'torch' in sys.modules)"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == [hashlib.sha256(repr(splits["val"]).encode()).hexdigest(), "False"]


def test_an_unknown_split_is_refused():
    with pytest.raises(InputError, match="not 'dev'"):
        code_search("dev")
