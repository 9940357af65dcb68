import json
import re
from collections import Counter

import pytest

from lightning_rerank import RankingDataModule
from lightning_rerank.data.lists import fingerprint
from lightning_rerank.data.splits import read_training_splits
from lightning_rerank.errors import InputError
from tests import tiny


def write(path, rows):
    """Rows of (query, labels)."""
    lines = (
        {
            "qid": f"q{n}",
            "query": query,
            "candidates": [
                {"docid": f"d{i}", "text": "x", "label": y} for i, y in enumerate(labels)
            ],
        }
        for n, (query, labels) in enumerate(rows)
    )
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def splits(*overrides):
    return read_training_splits(tiny.settings(*overrides).data, seed=0)


def test_a_held_out_query_is_on_one_side_only(tmp_path):
    path = write(tmp_path / "lists.jsonl", [(f"query {n % 20}", [1, 0]) for n in range(60)])
    train, val = splits(f"data.train={path}")
    assert (len(train), len(val.lists)) == (54, 6)
    assert len(splits(f"data.train={path}", "data.val_limit=1")[1].lists) == 3
    assert not {each.query for each in train} & {each.query for each in val.lists}


@pytest.mark.parametrize("overlap", ["refuse", "allow", "drop"])
def test_a_held_out_query_takes_its_other_spellings_with_it(tmp_path, overlap):
    rows = [(form.format(n), [1, 0]) for n in range(10) for form in ("why {}", "Why {}?")]
    path = write(tmp_path / "lists.jsonl", rows)
    train, val = splits(f"data.train={path}", f"data.overlap={overlap}")
    assert len(train) + len(val.lists) == 20
    assert not {each.query[4] for each in train} & {each.query[4] for each in val.lists}


def test_lists_that_teach_nothing_are_left_out_of_training(tmp_path):
    rows = [
        ("a", [1, 0]),
        ("b", [1, 1]),
        ("c", [1]),
        ("d", []),
        ("e", [None, 2]),
        ("f", [None, None]),
    ]
    path = write(tmp_path / "lists.jsonl", rows)
    train, val = splits(f"data.train={path}", f"data.val={path}", "data.overlap=allow")
    assert [(each.query, each.labels) for each in train] == [("a", [1, 0]), ("e", [0, 2])]
    assert len(val.lists) == 6


def test_unjudged_candidates_can_be_dropped(tmp_path):
    path = write(tmp_path / "lists.jsonl", [("a", [2, None, 1]), ("b", [None, 1])])
    train, _ = splits(
        f"data.train={path}", f"data.val={path}", "data.overlap=allow", "data.unjudged=drop"
    )
    assert [each.labels for each in train] == [[2, 1]]


def test_qrels_label_the_lists_and_are_kept_whole_for_validation(tmp_path):
    path = write(tmp_path / "lists.jsonl", [("a", [None, None]), ("b", [None, None])])
    qrels = tmp_path / "qrels.txt"
    qrels.write_text("q0 0 d1 2\nq0 0 unretrieved 3\nq1 0 d0 1\n")
    train, val = splits(
        f"data.train={path}", f"data.val={path}", "data.overlap=allow", f"data.qrels={qrels}"
    )
    assert [each.labels for each in train] == [[0, 2], [1, 0]]
    assert val.qrels["q0"] == {"d1": 2, "unretrieved": 3}


def test_qrels_of_another_collection_do_not_erase_the_lists_own_labels(tmp_path):
    path = write(tmp_path / "lists.jsonl", [("a", [0, 1])])
    qrels = tmp_path / "qrels.txt"
    qrels.write_text("q0 0 elsewhere 2\n")
    train, _ = splits(
        f"data.train={path}", f"data.val={path}", "data.overlap=allow", f"data.qrels={qrels}"
    )
    assert train[0].labels == [0, 1]


def test_labels_that_the_qrels_erase_are_counted(tmp_path, caplog):
    path = write(tmp_path / "lists.jsonl", [(query, [0, 1]) for query in "abcd"])
    (qrels := tmp_path / "qrels.txt").write_text("q0 0 d0 1\nq1 0 elsewhere 1\n")
    splits(f"data.train={path}", f"data.qrels={qrels}")
    assert "1 lists lose their own labels" in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", [None, None]), ("b", [1, 1])], "lists.jsonl has no usable label"),
        ([("a", [1, 0])], "none can be held out: set data.val"),
    ],
)
def test_data_that_cannot_be_trained_on_is_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        splits(f"data.train={write(tmp_path / 'lists.jsonl', rows)}")


@pytest.fixture
def overlapping(tmp_path):
    """The files use the same qids, and share only the query about tides."""
    rows = [("Why  Tides?", [1, 0]), ("a", [1, 0]), ("why tides", [0, 1]), ("b", [1, 0])]
    train = write(tmp_path / "train.jsonl", rows)
    val = write(tmp_path / "val.jsonl", [("c", [1, 0]), ("why tides", [1, 0])])
    return [f"data.train={train}", f"data.val={val}"]


def test_validation_and_test_queries_leave_training(overlapping, caplog):
    data = tiny.settings(*overlapping).data
    train, val = read_training_splits(data, 0, [tiny.ranking([], query="B")])
    assert ([each.query for each in train], len(val.lists)) == (["a"], 2)
    assert re.search("1 validation queries .* their 2 lists.*1 test queries", caplog.text, re.S)


def test_overlap_can_be_refused_or_allowed(overlapping, caplog):
    with pytest.raises(InputError, match=r"1 validation queries are also in .*train\.jsonl"):
        splits(*overlapping, "data.overlap=refuse")
    assert len(splits(*overlapping, "data.overlap=allow")[0]) == 4
    assert "flatters the validation scores" in caplog.text


def test_the_command_refuses_to_test_on_its_training_file(train, gold, tmp_path):
    with pytest.raises(SystemExit, match=r"test queries are also in .* nothing to train on"):
        train(tmp_path, f"data.test={gold / 'train.jsonl'}", "data.overlap=drop")


def test_files_mix_by_weight_and_every_list_gets_its_turn(tmp_path):
    big = write(tmp_path / "big.jsonl", [(f"big {n}", [1, 0]) for n in range(90)])
    small = tmp_path / "small.tsv"
    small.write_text("".join(f"small {n}\tgood one\tbad one\n" for n in range(10)))
    val = write(tmp_path / "val.jsonl", [("other", [1, 0])])

    def seen(steps, **options):
        batches = RankingDataModule([big, small], val, **options).train_dataloader()
        return Counter(each.query for step in range(steps) for each in batches[step])

    assert list(seen(25).values()) == [1] * 100
    counts = seen(50, weights=[1, 1])
    assert [counts[f"small {n}"] for n in range(10)] == [10] * 10
    assert Counter(counts[f"big {n}"] for n in range(90)) == {1: 80, 2: 10}
    with pytest.raises(InputError, match="one weight for each file"):
        seen(1, weights=[1])


def test_lists_held_out_of_several_files_keep_apart_qids(tmp_path):
    rows = [(f"query {n}", [1, 0]) for n in range(10)]
    train, val = splits(f"data.train=[{write(tmp_path / 'a', rows)},{write(tmp_path / 'b', rows)}]")
    assert (len(train), len({each.qid for each in val.lists})) == (18, 2)


def test_a_seed_keeps_its_steps_and_stored_checkpoints_their_fingerprint(tmp_path):
    path = write(tmp_path / "lists", [(f"query {n}", range(2 + n % 5)) for n in range(40)])
    data = RankingDataModule(path, list_size=4, seed=0)
    train, val = data.splits
    assert train.fingerprint(val.lists) == "9ed1fbf4ce06d8fa051ffc641dd1a446"
    steps = map(data.train_dataloader().__getitem__, range(30))
    assert (
        fingerprint(each for step in steps for each in step) == "b14dda82a747e881a6eee62ce7935c9c"
    )
