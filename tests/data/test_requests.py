import gzip
import json
from collections import Counter
from math import inf, nan
from pathlib import Path

import pytest

from lightning_rerank.data.files.records import Record
from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.readers import read_lists
from lightning_rerank.data.readers.requests import PlainRequest, Request
from lightning_rerank.errors import InputError

SHARED = Path(__file__).parents[3] / "shared" / "data"


def line(*candidates, **fields):
    return json.dumps({"query": "tides", "candidates": candidates} | fields)


def passage(**fields):
    return {"text": "The moon pulls."} | fields


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lists.jsonl"


@pytest.fixture
def read(path):
    def read(*lines, limit=None):
        path.write_text("\n".join(lines), encoding="utf-8")
        return read_lists(path, limit)

    return read


def test_every_field_is_read(read, path):
    entry = passage(docid="007", title="Sea", label=2, score=11.3, teacher_score=-0.5)
    candidate = Candidate("007", "The moon pulls.", "Sea", label=2, score=11.3, teacher_score=-0.5)
    assert read(line(entry, qid="q", instruction="Be brief", segment="coast")) == [
        RankingList("q", "tides", (candidate,), "Be brief", "coast", origin=f"{path}, line 1")
    ]


def test_nulls_and_unknown_keys_count_as_absent(read):
    nulls = dict.fromkeys(["docid", "title", "label", "score", "teacher_score"])
    noisy = line(passage(**nulls, doc=7, url=nan), qid=None, instruction=None, segment=None, x=[1])
    assert read(noisy) == read(line(passage()))


def test_missing_ids_get_defaults_that_blank_lines_do_not_move(read):
    _, second = read(line(), "", line(passage(), passage()))
    assert second.qid == "auto-q2"
    assert [candidate.docid for candidate in second.candidates] == ["auto-d1", "auto-d2"]


def test_integer_ids_become_strings(read):
    [ranking] = read(line(passage(docid=0), passage(docid=2**63 + 1), qid=0))
    assert ranking.qid == "0"
    assert [candidate.docid for candidate in ranking.candidates] == ["0", "9223372036854775809"]


@pytest.mark.parametrize(("given", "label"), [("2", 2), (True, 1), (False, 0), (-0.25, -0.25)])
def test_unambiguous_labels_become_floats(read, given, label):
    [candidate] = read(line(passage(label=given)))[0].candidates
    assert (candidate.label, type(candidate.label)) == (label, float)


def test_empty_passages_and_lists_are_ordinary(read):
    empty, single = read(line(), line({"text": ""}))
    assert empty.candidates == ()
    assert single.candidates == (Candidate("auto-d1", ""),)


@pytest.mark.parametrize("key", ["text", "segment", "contents", "content", "body", "passage"])
def test_rank_llm_requests(read, key):
    entry = {"docid": 5, "score": 1.5, "doc": {"passage": "last", key: "Waves.", "title": "Sea"}}
    [ranking] = read(line(entry, query={"text": "surf", "qid": 12}))
    assert (ranking.qid, ranking.query) == ("12", "surf")
    assert ranking.candidates == (Candidate("5", "Waves.", "Sea", score=1.5),)


def test_limit_stops_before_later_lines(read):
    assert [each.qid for each in read(line(qid="a"), "", line(qid="b"), "x", limit=2)] == ["a", "b"]
    with pytest.raises(InputError, match="limit must be at least 1"):
        read(line(), limit=0)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (line(passage())[:-5], "not valid JSON at column"),
        ("3", "Expected `object`"),
        ('{"candidates": []}', "`query`"),
        ('{"query": "tides", "results": ["The moon pulls."]}', "needs one of candidates"),
        (line(query=" \t"), "query is blank"),
        (line(query={"text": ""}), "query is blank"),
        (line(qid="first"), "duplicate qid 'first', first in .*line 1"),
        (line(passage(), {"title": "Sea"}), r"candidates\[1\].text is missing"),
        (line({"doc": {"abstract": "Waves."}}), r"candidates\[0\].doc needs a string"),
        (line({"doc": {"text": "", "title": nan}}), "doc.title is not a string"),
        (line(passage(), passage(label=nan)), r"candidates\[1\].label is NaN"),
        (line(passage(label="nan")), "label is NaN"),
        (line(passage(score=inf)), "score is Infinity"),
        (line(passage(teacher_score=-inf)), "teacher_score is -Infinity"),
        (line(passage(label="high")), r"candidates\[0\].label"),
        (line(passage(label=[1])), r"candidates\[0\].label"),
        (line(passage(text="cut \ud83d")), "half of a Unicode character"),
        (line(passage(docid=1), passage(docid="1")), "duplicate docid '1'"),
        (line(passage(docid="auto-d2"), passage()), "duplicate docid 'auto-d2'"),
        (line(passage(teacher_score=0), passage()), r"candidates\[1\].teacher_score is missing"),
    ],
)
def test_a_bad_line_is_named(read, path, bad, message):
    with pytest.raises(InputError, match=message) as caught:
        read(line(qid="first"), "", bad)
    assert str(caught.value).startswith(f"{path}, line 3: ")


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_reads_as_json_lines_do(read, path, indent):
    _, second = read(json.dumps([json.loads(line(passage()))] * 2, indent=indent))
    assert second.candidates == (Candidate("auto-d1", "The moon pulls."),)
    assert second.origin == f"{path}, item 2"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_windows_file_reads_the_same_gzipped_or_not(path, pack):
    text = '\r\n{"query": "café\u2028crème", "candidates": []}\r\n \r\n'
    path.write_bytes(pack(text.encode("utf-8-sig")))
    [ranking] = read_lists(str(path))
    assert (ranking.query, ranking.origin) == ("café\u2028crème", f"{path}, line 2")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"\n \n", "the file is empty"),
        ('{"query": "café"}'.encode("cp1252"), "not UTF-8"),
        (line().encode("utf-16"), "not UTF-8"),
        (gzip.compress(line().encode(), mtime=0)[:-12], "the compressed file is truncated"),
        (gzip.compress(b"", mtime=0)[:10] + b"\xff" * 30, "cannot be read"),
    ],
)
def test_an_unreadable_file_is_named(path, content, message):
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"lists.jsonl: {message}"):
        read_lists(path)


def test_a_missing_file_and_a_folder_are_named(path):
    with pytest.raises(InputError, match=r"lists\.jsonl: no such file"):
        read_lists(path)
    path.mkdir()
    with pytest.raises(InputError, match=r"lists\.jsonl: this is a folder"):
        read_lists(path)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real collections are not in ../shared/data")
def test_real_rank_llm_requests():
    lists = read_lists(SHARED / "trec-dl19" / "splade.top100.jsonl.gz")
    assert [len(ranking) for ranking in lists] == [100] * 43
    assert all(candidate.text for ranking in lists for candidate in ranking.candidates)


def test_plain_requests_read_as_any_other():
    entries = [
        passage(docid="007", title="Sea", label="2", score=1, teacher_score=-0.5),
        passage(docid="", label=None, doc={"text": "Not this."}, url="u"),
    ]
    record = Record("", json.loads(line(*entries, qid=7, instruction="Be brief", segment=1)))
    plain, full = (record.parse(kind).to_list(Counter()) for kind in (PlainRequest, Request))
    assert repr(plain) == repr(full)
