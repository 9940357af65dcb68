"""Runs, BEIR folders, ir_datasets and Hugging Face datasets, all from local files."""

import json

import pytest

from lightning_rerank.data.readers import (
    ReadOptions,
    open_collection,
    read_lists,
    read_queries,
    stream_corpus,
)
from lightning_rerank.data.splits import read_split, read_training_splits
from lightning_rerank.data.trec import read_run
from lightning_rerank.errors import InputError
from tests import tiny

QUERIES = {"01": "NA", "1": "tides"}
CORPUS = {"007": "Sodium, a metal", "7": "The moon pulls", "8": "Ice floats", "9": "Never named"}
FILES = {
    "run": "01 Q0 007 1 3 t\n1 Q0 8 2 1.5 t\n1 Q0 7 1 2.5 t\n01 Q0 8 2 3 t\n",
    "topics.tsv": "".join(f"{qid}\t{text}\n" for qid, text in QUERIES.items()),
    "corpus.tsv": "".join(f"{docid}\t{text}\n" for docid, text in CORPUS.items()),
    "qrels.txt": "01 0 007 2\n1 0 7 1\n1 0 9 1\n",
    "beir/queries.jsonl": "\n".join(json.dumps({"_id": i, "text": t}) for i, t in QUERIES.items()),
    "beir/corpus.jsonl": "\n".join(json.dumps({"_id": i, "text": t}) for i, t in CORPUS.items()),
    "beir/qrels/test.tsv": "query-id\tcorpus-id\tscore\n01\t007\t2\n1\t7\t1\n1\t9\t1\n",
    "beir/qrels/train.tsv": "query-id\tcorpus-id\tscore\n1\t7\t1\n1\t8\t0\n",
}
LOOSE = [
    "data.test=run",
    "data.topics=topics.tsv",
    "data.corpus=corpus.tsv",
    "data.qrels=qrels.txt",
]
RANKED = [
    ("01", "NA", [("Sodium, a metal", 3, 2), ("Ice floats", 3, None)]),
    ("1", "tides", [("The moon pulls", 2.5, 1), ("Ice floats", 1.5, None)]),
]
QRELS = {"01": {"007": 2}, "1": {"7": 1, "9": 1}}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "beir" / "qrels").mkdir(parents=True)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def read(*overrides):
    lists, qrels = read_split(tiny.settings(*overrides).data, "test")
    found = [(r.qid, r.query, [(c.text, c.score, c.label) for c in r.candidates]) for r in lists]
    return found, qrels


@pytest.mark.parametrize("overrides", [LOOSE, ["data.test=run", "data.corpus=beir"]])
def test_a_run_is_joined_with_its_texts_and_full_qrels(overrides):
    assert read(*overrides) == (RANKED, QRELS)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff01\tNA\r\n\r\n1\ttides\r\n",
        "Topics\nQuery;ID\nNA;01\n;\ntides;1\n",
        "<top>\n<num> Number: 01\n<title> NA\n<desc> x\n</top>\n<top><num>1</num><title>\ntides",
        "<?xml version='1.0'?><topics><top lang='en'><num>01</num><title><![CDATA[NA]]></title>"
        "</top><!-- <top> --><TOP ><TITLE>t&#105;des</TITLE><NUM> 1 </NUM></TOP></topics>",
        '<track>\n<topic number="01"><query>NA</query><subtopic number="1">x</subtopic></topic>\n'
        '<topic number="1" type="single">\n  <query>t<i>ide</i>s</query></topic></track>',
    ],
)
def test_topics_in_any_layout(files, text):
    (files / "topics").write_bytes(text.encode())
    assert read_queries("topics") == QUERIES


@pytest.mark.parametrize(
    ("body", "query"),
    [
        ("<query>sort a vector<int> fast</query><narr>x</narr>", "sort a vector<int> fast"),
        ('<title>is <abbr of="x">DNA</abbr> an acid</title>', "is DNA an acid"),
        ("\nA man of 58 with a cough\n", "A man of 58 with a cough"),
    ],
)
def test_a_topic_is_read_to_its_end(files, body, query):
    (files / "topics").write_text(f'<topics>\n<topic number="1">{body}</topic></topics>')
    assert read_queries("topics") == {"1": query}


def test_trec_pads_the_numbers_of_its_topics_but_not_of_its_runs(files):
    (files / "topics.tsv").write_text("<top>\n<num> Number: 001 \n<title> Topic: tides\n</top>")
    (files / "run").write_text("1 Q0 8 2 1.5 t\n1 Q0 7 1 2.5 t\n")
    assert read(*LOOSE)[0] == RANKED[1:]


@pytest.mark.parametrize(
    ("text", "passages"),
    [
        ('docid\ttext\n1\t"if x:\n\ty()"\n2\tb', ["if x:\n\ty()", "b"]),
        (
            "1\tA row\n2\tIt has a key, id, text, and more.",
            ["A row", "It has a key, id, text, and more."],
        ),
        ("1\tSee a, id, text, b\n2\tc, d, e, f", ["See a, id, text, b", "c, d, e, f"]),
        ('1\t"Open\n2\tshut"\n3\tA 5" disk', ['"Open', 'shut"', 'A 5" disk']),
    ],
)
def test_a_corpus_may_hold_code_and_prose(files, text, passages):
    (files / "corpus.tsv").write_text(text)
    found = {each.docid: each.text for each in stream_corpus("corpus.tsv")}
    assert found == dict(zip("123", passages, strict=False))


@pytest.mark.parametrize(
    "text",
    [
        "1\t8\t1\n1\t7\t2\n1\t9\t3",
        "1 8 0\n1 7 1\n1 9 2",
        "1,8,30\n1,7,20\n1,9,20",
        "1\t7\t0.5\n1\t9\t-0.5\n1\t8\t2.5",
        "1\t8\t1\t9.5\n1\t7\t2\t8.5\n1\t9\t3\t7.5",
        "1 8 3 1\n1 7 2 2\n1 9 1 3",
        "qid docid rank\n1 9 3\n1 8 1\n1 7 2",
        "\n".join(json.dumps({"qid": 1, "pid": d, "score": s}) for d, s in ("91", "83", "72")),
    ],
)
def test_a_short_run_is_ordered_by_rank_or_by_score(files, text):
    (files / "run").write_text(text)
    [(_, query, found)], _ = read(*LOOSE)
    assert query == "tides"
    assert [(text, label) for text, _, label in found] == [
        (CORPUS["8"], None),
        (CORPUS["7"], 1),
        (CORPUS["9"], 1),
    ]
    scores = read_run("run")["1"]
    assert sorted(scores, key=scores.get, reverse=True) == ["8", "7", "9"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("query,doc_id,label\ntides,7,1\ntides,8,0", {}),
        ("query-id\tcorpus-id\tscore\n1\t7\t1\n1\t8\t0", {}),
        ("query_id,positive_id,negative_id\n1,7,8", {}),
        ("query,doc,label\ntides,7,1\ntides,8,0", {"docid": "doc"}),
        ('{"qid": 1, "pos": [7], "neg": [8]}', {"positive_id": "pos", "negative_id": "neg"}),
    ],
)
def test_a_table_of_ids_gets_its_texts_from_the_corpus(files, text, columns):
    (files / "ids").write_text(text)
    [ranking] = read_lists("ids", options=ReadOptions(corpus="beir", columns=columns))
    assert ranking.query == "tides"
    found = {each.docid: (each.text, each.label) for each in ranking.candidates}
    assert found == {"7": (CORPUS["7"], 1), "8": (CORPUS["8"], 0)}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("topics.tsv", "1\ttides", "qid '01' is not in the topics; ids are text"),
        ("topics.tsv", "1\ta\n1\tb", "line 2: qid '1' has two different queries"),
        ("corpus.tsv", "7\ta\n8\tb", "docid '007' is not in the corpus"),
        ("corpus.tsv", FILES["corpus.tsv"] + "8\tb", "docid '8' has two different texts"),
        ("corpus.tsv", "Ice floats\t8", "expected columns for docid and passage"),
        ("run", FILES["run"] * 2, "duplicate docid"),
        ("run", "1 7 1\n1 8 0\n1 9 0", "may be `qid docid rank` or .* `qid docid label`"),
        ("run", "1 7 2\n1 8 1\n1 9 3", "may be `qid docid rank` or `qid docid score`"),
        ("run", "1 7 0.1\n1 8 0.2", "may be `qid docid score` or `qid docid rank`"),
        ("run", "1 7 1 0.1\n1 8 2 0.2", "line 2: the ranks and the scores give different orders"),
        ("run", "1 7 1 nan\n1 8 2 0.2", "line 1: it has a rank, but its score is missing"),
        ("run", "query,doc,label\ntides,7,1\ntides,8,0", "may be ids in data.corpus"),
        ("topics.tsv", "<top><num>1<desc>a\n<top><num>01<title>b", "topic 1: expected its query"),
        ("topics.tsv", "Nummer\tFrage\n1\ttides\n01\tNA", "found 'Nummer', 'Frage'. Give"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(files, name, text, message):
    (files / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read(*LOOSE)


def test_qrels_that_lost_their_leading_zeros_are_pointed_out(files, caplog):
    read(*LOOSE)
    assert "WARNING" not in caplog.text
    (files / "qrels.txt").write_text("01 0 7 2\n1 0 7 1\n")
    read(*LOOSE)
    assert "'007' where the qrels have '7'" in caplog.text


def test_a_beir_folder_gives_the_judged_passages_of_the_split():
    [ranking] = read_lists("beir", options=ReadOptions(split="train"))
    assert {c.text: c.label for c in ranking.candidates} == {"The moon pulls": 1, "Ice floats": 0}
    with pytest.raises(InputError, match=r"only relevant passages.*prepare"):
        read_lists("beir")
    with pytest.raises(InputError, match="no qrels for the val split"):
        read_lists("beir", options=ReadOptions(split="val"))
    with pytest.raises(InputError, match=r"set data\.topics and data\.corpus"):
        read_lists("run")


def test_a_collection_streams_its_corpus_each_time():
    queries, corpus, qrels = open_collection("beir", ReadOptions())
    assert (queries, qrels) == (QUERIES, QRELS)
    assert [{each.docid: each.text for each in corpus()} for _ in range(2)] == [CORPUS] * 2


def test_ir_datasets(files, monkeypatch):
    monkeypatch.setenv("IR_DATASETS_HOME", str(files / "home"))
    irds = pytest.importorskip("ir_datasets")
    texts = irds.create_dataset("corpus.tsv", "topics.tsv", "qrels.txt")
    results = irds.formats.TrecScoredDocs(irds.util.LocalDownload("run"))
    irds.registry.register("own/tides", irds.datasets.base.Dataset(texts, results))
    assert read("data.test=irds:own/tides") == (RANKED, QRELS)
    assert read("data.test=run", "data.corpus=irds:own/tides") == (RANKED, QRELS)
    with pytest.raises(InputError, match="no dataset of this name"):
        read("data.test=irds:own/waves")


def test_hugging_face_datasets(files, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", files / "home")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    (files / "repo").mkdir()

    def trained_on(source, positive):
        rows = [{"query": query, "pos": [positive], "neg": ["b"]} for query in ("NA", "tides")]
        part = datasets.Dataset.from_list(rows)
        datasets.DatasetDict(train=part).save_to_disk("saved")
        part.to_parquet("repo/train.parquet")
        train, val = read_training_splits(tiny.settings(f"data.train={source}").data, seed=0)
        return {r.query: {c.text: c.label for c in r.candidates} for r in [*train, *val.lists]}

    for source in ("saved", "saved/train", "hf:./repo", "hf:./repo::train"):
        for positive in ("a", "changed"):
            expected = {positive: 1, "b": 0}
            assert trained_on(source, positive) == {"NA": expected, "tides": expected}
    with pytest.raises(InputError, match=r"no split 'test'. Name one of \['train'\]"):
        read_lists("saved")


def test_a_table_of_ids_walks_through_the_corpus_once(files, caplog):
    caplog.set_level("INFO", "lightning_rerank")
    (files / "ids").write_text("query,doc_id,label\ntides,7,1\ntides,8,0")
    read_lists("ids", options=ReadOptions(corpus="corpus.tsv"))
    assert caplog.text.count("corpus.tsv: 4 passages. Read as") == 1
