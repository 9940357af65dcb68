"""Runs, BEIR folders, ir_datasets and Hugging Face datasets, all from local files."""

import json

import pytest

from lightning_rerank.data.readers import ReadOptions, open_collection, read_lists, read_queries
from lightning_rerank.data.splits import read_split, read_training_splits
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
    ],
)
def test_topics_in_any_layout(files, text):
    (files / "topics").write_bytes(text.encode())
    assert read_queries("topics") == QUERIES


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("topics.tsv", "1\ttides", "qid '01' is not in the topics; ids are text"),
        ("topics.tsv", "1\ta\n1\tb", "line 2: qid '1' has two different queries"),
        ("corpus.tsv", "7\ta\n8\tb", "docid '007' is not in the corpus"),
        ("corpus.tsv", FILES["corpus.tsv"] + "8\tb", "docid '8' has two different texts"),
        ("corpus.tsv", "Ice floats\t8", "expected columns for docid and passage"),
        ("run", FILES["run"] * 2, "duplicate docid"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(files, name, text, message):
    (files / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read(*LOOSE)


def test_qrels_that_lost_their_leading_zeros_are_pointed_out(files, caplog):
    read(*LOOSE)
    assert not caplog.text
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
