"""Real files of each format, which are not part of the repository."""

import csv
import json
from pathlib import Path

import pytest

from lightning_rerank.data.readers import ReadOptions, read_lists
from tests import runs

SHARED = Path(__file__).parents[3] / "shared" / "data"
FORMATS, DL19 = SHARED / "formats", SHARED / "trec-dl19"
pytestmark = pytest.mark.skipif(not SHARED.is_dir(), reason="the samples are not in ../shared/data")


def bge(lines):
    for record in map(json.loads, lines):
        yield record["query"], [(t, 1) for t in record["pos"]] + [(t, 0) for t in record["neg"]]


def tevatron(lines):
    for record in map(json.loads, lines):
        sides = enumerate([record["negative_passages"], record["positive_passages"]])
        yield record["query"], [(each["text"], label) for label, side in sides for each in side]


def hits(lines):
    for record in map(json.loads, lines):
        yield record["query"], [(hit["content"], 21 - hit["rank"]) for hit in record["hits"]]


def conversations(lines):
    for record in map(json.loads, lines):
        turns = record.get("messages") or record["conversations"]
        _, prompt, answer = (list(turn.values())[1] for turn in turns)
        _, _, *passages, query, _ = prompt.split("\n")
        texts = dict(passage.split(" ", 1) for passage in passages)
        worst_first = enumerate(reversed(answer.split(" > ")), start=1)
        yield query[len("Search Query: ") : -1], [(texts[n].strip(), y) for y, n in worst_first]


def triples(lines):
    for query, positive, negative in (map(str.strip, line.split("\t")) for line in lines):
        yield query, [(positive, 1), (negative, 0)]


def pairs(lines):
    lists = {}
    for row in csv.DictReader(lines):
        lists.setdefault(row["qtext"], []).append((row["atext"], int(row["label"])))
    return lists.items()


SAMPLES = {
    "bge.jsonl": bge,
    "bge-with-prompt.jsonl": bge,
    "tevatron.jsonl": tevatron,
    "rankgpt-hits.jsonl": hits,
    "rankzephyr-messages.jsonl": conversations,
    "rankzephyr-conversations.jsonl": conversations,
    "triples.tsv": triples,
    "pairs.csv": pairs,
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_is_read_whole_and_trains_with_no_other_data_setting(name, train, tmp_path):
    with (FORMATS / name).open(encoding="utf-8") as lines:
        expected = [(query, sorted(passages)) for query, passages in SAMPLES[name](lines)]
    assert expected == [
        (each.query, sorted(zip([c.text for c in each.candidates], each.labels, strict=True)))
        for each in read_lists(FORMATS / name, options=ReadOptions(split="train"))
    ]
    small = ["data.max_passage_tokens=8", "trainer.max_steps=1", "depth=2"]
    train(tmp_path, f"data.train={FORMATS / name}", "data.val=null", "data.overlap=drop", *small)
    assert runs.metrics(tmp_path)["steps"] == 1


def test_dl19_evaluates_the_same_as_a_run_and_as_requests(command, trained, tmp_path):
    texts = [f"data.topics={DL19 / 'topics.tsv'}", f"data.corpus={DL19 / 'corpus.jsonl.gz'}"]
    shared = [f"checkpoint={trained / 'model'}", f"data.qrels={DL19 / 'qrels.txt'}", "depth=2"]
    for name, more in (("run", texts), ("jsonl.gz", [])):
        test = f"data.test={DL19 / f'bm25.top100.{name}'}"
        command("evaluate", test, *more, *shared, f"output_dir={tmp_path / name}")
    joined, requests = tmp_path / "run", tmp_path / "jsonl.gz"
    assert (joined / "run.trec").read_text() == (requests / "run.trec").read_text()
    assert runs.metrics(joined)["reranked"] == runs.metrics(requests)["reranked"]
    assert runs.metrics(joined)["first_stage"]["nDCG@10"] == pytest.approx(0.5058, abs=1e-4)
