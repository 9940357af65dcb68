import json

import pytest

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
