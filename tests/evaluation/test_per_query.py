import pytest

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.files import read_per_query, write_per_query
from lightning_rerank.evaluation.metrics import means, measure_per_query, missing_queries
from lightning_rerank.evaluation.scoring import by_segment

RUN = {"first": {"a": 2.0, "b": 1.0}, "second": {"a": 1.0, "b": 2.0}, "empty": {}, "x": {"a": 1.0}}
QRELS = {qid: {"a": 1.0} for qid in ("first", "second", "empty", "absent")}


def test_a_query_that_the_run_lacks_is_zero_and_is_reported():
    values = measure_per_query(RUN, QRELS, ["MRR"])
    assert values == {"RR": {"first": 1, "second": 0.5, "empty": 0, "absent": 0}}
    assert missing_queries(RUN, QRELS) == ["empty", "absent"]


def test_the_file_reads_back_exactly(tmp_path):
    values = {"reranked": measure_per_query(RUN, QRELS, ["nDCG@10", "AP"])}
    write_per_query(tmp_path / "new", values)
    assert read_per_query(tmp_path / "new") == values


@pytest.mark.parametrize("text", [None, b"", b'{"reranked": {"AP": 0.5}}', b'{"\xff": {}}'])
def test_a_bad_file_is_named(tmp_path, text):
    if text is not None:
        (tmp_path / "per_query.json").write_bytes(text)
    with pytest.raises(InputError, match=r"per_query\.json: no"):
        read_per_query(tmp_path)


def test_every_measure_by_segment():
    segments = {"first": "web", "second": "web", "empty": "news", "absent": "", "x": "unjudged"}
    lists = [RankingList(qid, "tides", (), segment=name) for qid, name in segments.items()]
    values = measure_per_query(RUN, QRELS, ["RR", "P@1"])
    assert {name: means(each) for name, each in by_segment(values, lists).items()} == {
        "(none)": {"RR": 0, "P@1": 0},
        "news": {"RR": 0, "P@1": 0},
        "web": {"RR": 0.75, "P@1": 0.5},
    }
    assert by_segment(values, [RankingList("first", "tides", ())]) == {}
