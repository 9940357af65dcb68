import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.trec import check_run_ids, read_qrels, read_run, relabel, write_run
from lightning_rerank.errors import InputError

HEADER = "query-id\tcorpus-id\tscore\n"


@pytest.fixture
def file(tmp_path):
    def file(text):
        path = tmp_path / "input.txt"
        path.write_text(text, encoding="utf-8")
        return path

    return file


@pytest.mark.parametrize(
    "text",
    [
        "q1 0 a 2\nq2 Q0 a -1\nq1\t0\tb  0.5\nq1 0 a 2.0\n",
        HEADER + "q1\ta\t2\nq1\tb\t0.5\nq2\ta\t-1\n",
        "\ufeffqid\tpid\tscore\r\n\r\nq1\ta \t2\r\nq1\tb\t.5\r\nq2\ta\t-1",
        "Judged in May\nCorpus ID;Query ID;Score\na;q1;2\n;;\nb;q1;0,5\na;q2;-1\n",
        "doc\tquery\tlabel\na\tq1\t2\nb\tq1\t0.5\na\tq2\t-1\n",
        "topic\titem\tverdict\nq1\ta\t2\nq1\tb\t0.5\nq2\ta\t-1\n",
    ],
)
def test_qrels_in_either_layout(file, text):
    assert read_qrels(file(text)) == {"q1": {"a": 2, "b": 0.5}, "q2": {"a": -1}}


def test_a_space_in_a_beir_docid_is_not_a_column(file):
    assert read_qrels(file(HEADER + "q\tRoute 66\t1")) == {"q": {"Route 66": 1}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("q 0 a 1\nq 0 b nan", "line 2: label is NaN"),
        ("q 0 a -inf", "line 1: label is infinite"),
        ("q 0 a high", "line 1: label 'high' is not a number"),
        ("q 0 a 1\n\nq 0 a 2", "line 3: docid 'a' of qid 'q' has two labels, 1 and 2"),
        ("q 0 a 1\nq 0 17", "line 2: expected 4 columns"),
        ("q Q0 a 1 2.5 tag", "line 1: expected 4 columns"),
        ("q\ta\t1", "line 1: expected .* below a header"),
        (HEADER + "q\t\t1", "line 2: expected"),
        (HEADER, "no rows below the header"),
    ],
)
def test_bad_qrels_are_named(file, text, message):
    with pytest.raises(InputError, match=rf"input\.txt[,:] {message}"):
        read_qrels(file(text))


def test_a_run_is_read_by_score(file):
    text = "q1 Q0 a 9 2.5 t\nq2\tQ0\ta\t1\t -inf\tt\nq1 Q0 b 1 1e-3 my first run\n"
    assert read_run(file(text)) == {"q1": {"a": 2.5, "b": 0.001}, "q2": {"a": -np.inf}}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("q Q0 a 2 0.5 t", "duplicate docid 'a' for qid 'q'"),
        ("q Q0 b 2 NaN t", "score is NaN"),
        ("q Q0 b 2 0,5 t", "score '0,5' is not a number"),
        ("q Q0 b 2 0.", "expected 6 columns"),
        ("q Q0 two words 2 0.5 t", "expected 6 columns"),
    ],
)
def test_a_bad_run_is_named(file, bad, message):
    with pytest.raises(InputError, match=rf"input\.txt, line 2: {message}"):
        read_run(file(f"q Q0 a 1 1.0 t\n{bad}"))


def test_a_run_is_written_in_the_order_given(tmp_path):
    write_run(tmp_path / "run", {"q": {"b": np.float32(0.5), "a": 3}, "e": {}, "r": {"a": 1}}, "t")
    assert (tmp_path / "run").read_text() == "q Q0 b 1 0.5 t\nq Q0 a 2 3.0 t\nr Q0 a 1 1.0 t\n"


IDS = st.text(st.characters(categories=["L", "N", "P"]), min_size=1, max_size=4)
SCORES = st.dictionaries(IDS, st.floats(allow_nan=False), min_size=1, max_size=4)


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.dictionaries(IDS, SCORES, min_size=1, max_size=3))
def test_a_written_run_reads_back_exactly(tmp_path_factory, run):
    path = tmp_path_factory.mktemp("run") / "run.trec"
    write_run(path, run)
    assert read_run(path) == run


@pytest.mark.parametrize(
    ("qid", "docid", "message"),
    [
        ("q 1", "d", "qid 'q 1' has whitespace"),
        ("", "d", "qid '' is empty"),
        ("q", "d\n", r"docid 'd\\n' has whitespace"),
        ("q", "a\xa0b", "docid .* has whitespace"),
        ("q", "", "docid '' is empty"),
    ],
)
def test_ids_that_a_run_cannot_hold(qid, docid, message):
    good = RankingList("é/1", "tides", (Candidate("doc#1", ""),), origin="file, line 1")
    bad = RankingList(qid, "tides", (Candidate(docid, ""),), origin="file, line 2")
    with pytest.raises(InputError, match=f"file, line 2: {message}"):
        check_run_ids([good, bad])


def test_qrels_replace_all_the_labels_of_a_list():
    candidates = (Candidate("a", "", label=3), Candidate("b", ""), Candidate("c", "", label=1))
    judged = relabel(RankingList("1", "tides", candidates), {"b": 2, "c": 0, "unretrieved": 1})
    assert [candidate.label for candidate in judged.candidates] == [None, 2, 0]


@pytest.mark.parametrize(
    "header", ["docid\tneed\trel", "qid\tdocid\tclicks", "qid\tdocid\trank", "qid\titem\tStars"]
)
def test_qrels_are_not_read_by_position_against_their_names(file, header):
    with pytest.raises(InputError, match="name them `qid`, `docid` and `label`"):
        read_qrels(file(f"{header}\nq\ta\t1"))


def test_a_run_may_call_its_ids_query_and_doc(file):
    assert read_run(file("doc,query,score\na,q,2.5")) == {"q": {"a": 2.5}}
