import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from lightning_rerank.errors import InputError
from lightning_rerank.preparation.splitting import answers_of, split, without_queries_of
from tests import tiny


def records(count=40):
    return [
        {
            "qid": f"q{number}",
            "query": f"question {number}",
            "segment": "news",
            "article": number // 4,
            "candidates": [{"text": f"answer {number // 2}", "label": 1}, {"text": "no"}],
        }
        for number in range(count)
    ]


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=3, max_size=25),
    st.floats(0.01, 0.49),
    st.integers(0, 9),
)
def test_nothing_is_lost_or_on_two_sides(pairs, share, seed):
    lists = [
        tiny.ranking([f"a{answer}"], [1], query=f"q{query}", qid=str(number))
        for number, (query, answer) in enumerate(pairs)
    ]
    try:
        sides = split(lists, {"test": share, "val": share}, answers_of, seed)
    except InputError:
        assume(False)
    assert all(sides.values())
    assert sorted(r.qid for side in sides.values() for r in side) == sorted(r.qid for r in lists)
    for value_of in (lambda r: r.query, lambda r: r.candidates[0].text):
        distinct = sum(len(set(map(value_of, side))) for side in sides.values())
        assert distinct == len(set(map(value_of, lists)))
    backwards = split(lists[::-1], {"test": share, "val": share}, answers_of, seed)
    assert {name: side[::-1] for name, side in backwards.items()} == sides


def test_split_by_a_field(prepare, jsonl):
    result = prepare(jsonl("in.jsonl", records()), "--split-by", "article", "--test", 0.2)
    sides = [result[name] for name in ("train", "val", "test")]
    assert list(map(len, sides)) == [28, 4, 8]
    assert [len({int(qid[1:]) // 4 for qid in side}) for side in sides] == [7, 1, 2]
    assert {ranking.segment for ranking in sides[0].values()} == {"news"}


def test_shared_answers_are_reported_or_avoided(prepare, jsonl, capsys):
    file = jsonl("in.jsonl", records())
    result = prepare(file, "--val", 0.5)
    apart = sum(f"q{int(qid[1:]) ^ 1}" in result["train"] for qid in result["val"])
    assert apart
    assert f"both train and val: {apart}, for {apart} of the val" in capsys.readouterr().out
    together = prepare(file, "--val", 0.5, "--split-by", "answer", output="together")
    assert together.summary["shared_answers"] == {"train/val": {"answers": 0, "queries": 0}}
    assert (
        prepare(file, "--val", 0.5, "--seed", 1, output="seed")["val"].keys()
        != result["val"].keys()
    )


def test_a_collections_test_query_is_never_trained_on(prepare, beir):
    queries = {"1": "Is ice cold?", "2": "is ice cold", "3": "is snow cold"}
    folder = beir({"d": "cold"}, queries, train=[("2", "d"), ("3", "d")], test=[("1", "d")])
    result = prepare(folder, "--val", 0)
    assert ([*result["train"]], [*result["test"]]) == (["3"], ["1"])
    with pytest.raises(InputError, match="test queries of its own"):
        prepare(folder, "--test", 0.5, output="again")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--split-by", "segment"], "line 41 has no 'segment'"),
        (["--split-by", "artcle"], "--split-by artcle: .*'article'"),
        (["--split-by", "segment", "--limit", 40], "1 independent group"),
        (["--val", 0.6, "--test", 0.6], "add up to over 1"),
    ],
)
def test_impossible_splits(prepare, jsonl, flags, message):
    file = jsonl("in.jsonl", [*records(), {"query": "bare", "candidates": []}])
    with pytest.raises(InputError, match=message):
        prepare(file, *flags)


def test_queries_that_differ_in_a_symbol_are_different_queries():
    lists = [tiny.ranking(["a"], [1], query=query) for query in ("sort in C#", "Sort in  c++?")]
    kept = without_queries_of(lists, [tiny.ranking(["a"], [1], query="sort in C++")])
    assert kept == lists[:1]
