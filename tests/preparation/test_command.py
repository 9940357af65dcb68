import json

import pytest
from filelock import FileLock
from msgspec.structs import replace

from lightning_rerank.data.readers import ReadOptions, read_lists
from lightning_rerank.data.trec import read_qrels
from lightning_rerank.errors import InputError
from tests import tiny


def content(lists):
    return [replace(ranking, origin="") for ranking in lists]


@pytest.mark.parametrize(
    "name",
    ["bge.jsonl", "pairs.csv", "rankgpt-hits.jsonl", "rankzephyr-messages.jsonl", "triples.tsv"],
)
def test_real_formats_convert_without_loss(prepare, shared, name):
    file = shared / "formats" / name
    written = prepare(file, "--val", 0, "--limit", 5)["train"].values()
    assert content(written) == content(read_lists(file, 5, ReadOptions(split="train")))


def test_a_run_keeps_its_order_and_its_full_qrels(prepare, beir, tmp_path):
    folder = beir({"a": "A", "b": "B", "c": "C"}, {"q": "Q"}, test=[("q", "a"), ("q", "c", "2")])
    (tmp_path / "run").write_text("q Q0 b 1 9 bm25\nq Q0 a 2 8 bm25\n")
    result = prepare(tmp_path / "run", "--corpus", folder, "--test", 1)
    assert result.records("test")[0]["candidates"] == [
        {"docid": "b", "text": "B", "score": 9},
        {"docid": "a", "text": "A", "label": 1, "score": 8},
    ]
    assert read_qrels(result.folder / "qrels.tsv") == {"q": {"a": 1, "c": 2}}


def test_summary(prepare, tmp_path, capsys):
    rows = ["a,gold,2", "a,gold gold gold,0", "b,gold,", "b,gold,0", "b,gold gold gold gold,1"]
    (tmp_path / "in.csv").write_text(
        "\n".join(["Asked,id,text,label", *numbered(rows), "c,9,gold,0"])
    )
    flags = "--column", "query=Asked", "--column", "docid=id", "--max-passage-tokens", 3
    side = prepare(tmp_path / "in.csv", *flags, "--val", 0).summary["sides"]["train"]
    assert side == {
        "lists": 3,
        "lists_with_signal": 2,
        "model_labelled_lists": 0,
        "candidates": 6,
        "list_size": [1, 2, 3],
        "labels": {"2": 1, "1": 1, "0": 3, "unjudged": 1},
        "query_tokens": [2, 2],
        "passage_tokens": [1, 4],
        "truncated": pytest.approx(1 / 6),
        "best_first": 0.5,
        "best_first_by_chance": pytest.approx((1 / 2 + 1 / 3) / 2),
        "best_place": 0.5,
    }
    assert "17%" in capsys.readouterr().out


def test_the_summary_assumes_no_passage_limit(prepare, gold, capsys):
    """Training chooses its own."""
    assert "truncated" not in prepare(gold / "train.jsonl").summary["sides"]["train"]
    assert "cut at" not in capsys.readouterr().out


def numbered(rows):
    return [row.replace(",", f",{number},", 1) for number, row in enumerate(rows)]


def test_nothing_is_overwritten_unasked(prepare, gold):
    folder = prepare(gold / "val.jsonl", "--test", 0.2).folder
    with pytest.raises(InputError, match="already holds"):
        prepare(gold / "val.jsonl")
    with pytest.raises(InputError, match="would be replaced"):
        prepare(folder / "train.jsonl", "--overwrite")
    with pytest.raises(InputError, match="no such file"):
        prepare(gold / "absent.jsonl", "--overwrite")
    with FileLock(folder / ".lock"), pytest.raises(InputError, match="Another process"):
        prepare(gold / "val.jsonl", "--overwrite")
    assert (folder / "test.jsonl").exists()
    prepare(gold / "val.jsonl", "--overwrite")
    assert not (folder / "test.jsonl").exists()


def test_messages_name_this_commands_flags(prepare, tmp_path):
    (tmp_path / "run").write_text("q Q0 b 1 9 bm25\n")
    with pytest.raises(InputError, match="set --topics and --corpus"):
        prepare(tmp_path / "run")


def test_mining_flags_are_not_ignored(prepare, gold):
    with pytest.raises(InputError, match="need --mine"):
        prepare(gold / "val.jsonl", "--negatives", 3)


def test_a_collection_trains_and_evaluates(command, train, base, beir, tmp_path):
    corpus = {word: f"gold {word}" for word in tiny.WORDS[:8]}
    queries = {word: f"{word} or gold" for word in corpus}
    rows = [(word, word) for word in corpus]
    folder = beir(
        corpus | {"far": "ore"}, queries, train=rows[1:], test=[rows[0], (rows[0][0], "far")]
    )
    command("prepare", folder, "-o", tmp_path, "--tokenizer", base)
    files = [f"data.{name}={tmp_path / name}.jsonl" for name in ("train", "val", "test")]
    run = train(tmp_path / "run", *files, f"data.qrels={tmp_path / 'qrels.tsv'}")
    metrics = json.loads((run / "eval/test/metrics.json").read_text())
    # BM25 puts one answer first and misses the other.
    assert metrics["first_stage"]["nDCG@10"] == pytest.approx(0.6131, abs=1e-4)
