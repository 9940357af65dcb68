"""Other tools' JSON formats."""

import json
from string import ascii_uppercase

import pytest

from lightning_rerank.data.lines import MAX_LINE
from lightning_rerank.data.readers import ReadOptions, read_lists
from lightning_rerank.data.readers.candidates import MAX_CANDIDATES
from lightning_rerank.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(*records, **options):
        path = tmp_path / "data"
        path.write_bytes("\r\n\r\n".join(map(json.dumps, records)).encode("utf-8-sig"))
        return read_lists(path, options=ReadOptions(**options))

    return read


def by_text(ranking, field):
    return {each.text: getattr(each, field) for each in ranking.candidates}


def test_bge(read, caplog):
    record = {"query": "NA", "pos": ["a"], "neg": ["b", "c"], "prompt": "Say yes."}
    plain, scored = read(record, record | {"pos_scores": [9], "neg_scores": [2.5, -1]})
    assert (plain.query, plain.instruction) == ("NA", "")
    assert by_text(plain, "label") == by_text(scored, "label") == {"a": 1, "b": 0, "c": 0}
    assert by_text(scored, "teacher_score") == {"a": 9, "b": 2.5, "c": -1}
    assert "2 lists have a `prompt`" in caplog.text


def test_neither_position_nor_docid_gives_a_positive_away(read):
    lists = read(*({"query": "q", "pos": [f"a{n}"], "neg": [f"b{n}", f"c{n}"]} for n in range(30)))
    assert {each.labels.index(1) for each in lists} == {0, 1, 2}
    assert {each.candidates[0].docid for each in lists} == {"auto-d1"}


@pytest.mark.parametrize(
    "records",
    [
        [{"query": "q", "pos": ["a", "b"], "neg": ["b", "c"]}],
        [{"query": "q", "positive": good, "negative": bad} for good, bad in ("ab", "bc")],
    ],
)
def test_a_positive_is_not_also_a_negative(read, caplog, records):
    [ranking] = read(*records)
    assert sorted((c.text, c.label) for c in ranking.candidates) == [("a", 1), ("b", 1), ("c", 0)]
    assert "1 negatives are also positives" in caplog.text


def test_tevatron_counts_a_repeated_passage_once(read, caplog):
    good, bad = {"docid": "007", "title": "Sea", "text": "a"}, {"docid": 7, "text": "b"}
    sides = {"positive_passages": [good], "negative_passages": [bad, good, bad]}
    [ranking] = read({"query_id": "01", "query": "tides"} | sides)
    assert (ranking.qid, ranking.query) == ("01", "tides")
    found = sorted((each.docid, each.passage, each.label) for each in ranking.candidates)
    assert found == [("007", "Sea: a", 1), ("7", "b", 0)]
    assert "2 passages repeat" in caplog.text


def said(*texts, role="assistant"):
    return [[{"role": role, "content": text}] for text in texts]


ASKED = {"messages": said("q", role="user")[0]}
OBJECTS = [{"text": "b", "label": 0}, {"text": "a", "label": 1}, {"text": "c", "label": 0}]
ONE_ANSWER = {
    "n-tuple": {"anchor": "q", "positive": "a", "negative_1": "b", "negative_2": "c"},
    "n-tuple of answers": {"question": "q", "answer": "a", "neg1": "b", "neg2": "c", "neg3": None},
    "hard negatives": {"query": "q", "positive": "a", "negative": "b", "hard_negatives": ["c"]},
    "two lists": {"query": "q", "positive": ["a"], "negative": ["b", "c"]},
    "labelled list": {"query": "q", "docs": ["b", "a", "c"], "labels": [0, 1, 0]},
    "labelled answers": {"query": "q", "answer": ["a", "b", "c"], "labels": [1, 0, 0]},
    "labelled positives": {"query": "q", "positive": ["a", "b", "c"], "labels": [1, 0, 0]},
    "plain candidates": {"query": "q", "candidates": ["b", "a", "c"], "label": [0, 1, 0]},
    "documents and positives": {"query": "q", "positive": ["a"], "documents": ["b", "c"]},
    "objects": {"query": "q", "passages": OBJECTS},
    "MS MARCO": {"query": "q", "passages": {"passage_text": [*"bac"], "is_selected": [0, 1, 0]}},
    "DPR": {
        "question": "q",
        "positive_ctxs": [{"text": "a", "passage_id": 1}],
        "negative_ctxs": [{"text": "b", "passage_id": 2}],
        "hard_negative_ctxs": [{"text": "b", "passage_id": 2}, {"text": "c", "passage_id": 3}],
    },
    "Tevatron, with hard negatives": {
        "query": "q",
        "positive_passages": [{"text": "a"}],
        "negative_passages": [{"text": "b"}],
        "hard_negative_passages": [{"text": "c"}],
    },
    "ms-swift, old": {"query": "q", "response": "a", "rejected_response": ["b", "c"]},
    "ms-swift": ASKED | {"positive_messages": said("a"), "negative_messages": said("b", "c")},
    "ms-swift, in other roles": ASKED
    | {"positive_messages": said("a", role="user"), "negative_messages": said(*"bc", role="doc")},
    "ms-swift, answered": {
        "messages": ASKED["messages"] + said("a")[0],
        "rejected_response": ["b", "c"],
    },
    "RAG-Retrieval": {"query": "q", "hits": [{"content": t, "label": t == "a"} for t in "abc"]},
}


def test_other_tools_shapes_read_alone_and_mixed_in_one_file(read):
    def asking(name, record):
        return json.loads(json.dumps(record).replace('"q"', f'"{name}"'))

    records = [asking(*each) for each in ONE_ANSWER.items()]
    expected = [(name, 3, {"a": 1, "b": 0, "c": 0}) for name in ONE_ANSWER]
    for lists in ([read(record)[0] for record in records], read(*records)):
        assert [(each.query, len(each), by_text(each, "label")) for each in lists] == expected


@pytest.mark.parametrize(
    ("record", "labels"),
    [
        ({"pos": [*"abc"], "scores": [0.9, 0.3, 0.1]}, [None] * 3),
        ({"pos": [*"abc"], "pos_scores": [0.9, 0.3, 0.1]}, [1] * 3),
        ({"docs": [*"abc"], "scores": [0.9, 0.3, 0.1]}, [None] * 3),
        ({"positive": "a", "neg_1": "b", "neg_2": "c", "scores": [0.9, 0.3, 0.1]}, [1, 0, 0]),
    ],
)
def test_a_list_of_scores_is_the_teachers(read, record, labels):
    [ranking] = read({"query": "q"} | record)
    assert by_text(ranking, "teacher_score") == {"a": 0.9, "b": 0.3, "c": 0.1}
    assert by_text(ranking, "label") == dict(zip("abc", labels, strict=True))


def test_labelled_lists_keep_their_order_unless_it_gives_the_labels_away(read):
    def places(labels):
        docs = ([f"{text}{n}" for text in "abc"] for n in range(15))
        lists = read(*({"query": "q", "docs": each, "labels": labels} for each in docs))
        return {each.labels.index(1) for each in lists}

    assert (places([0, 1, 0]), places([1, 0, 0])) == ({1}, {0, 1, 2})


def test_a_system_message_is_the_instruction(read):
    messages = [{"role": "system", "content": "Find code"}, *ASKED["messages"]]
    assert (
        read({"messages": messages, "positive_messages": said("a")})[0].instruction == "Find code"
    )


@pytest.mark.parametrize(
    ("record", "message", "columns"),
    [
        (
            {"positive": "a", "distractors": ["b"]},
            "negative=distractors",
            {"negative": "distractors"},
        ),
        (
            {"pos": ["a"], "neg": [], "neg_mined": ["b"]},
            r"negative=neg\+neg_mined",
            {"negative": "neg+neg_mined"},
        ),
        (
            {"hits": [{"content": "b", "label_1": 0}, {"content": "a", "label_1": 1}]},
            "label=label_1",
            {"label": "label_1"},
        ),
    ],
)
def test_a_key_that_would_change_the_labels_must_be_named(read, record, message, columns):
    with pytest.raises(InputError, match=f"data.columns.{message}"):
        read({"query": "q"} | record, split="train")
    [ranking] = read({"query": "q"} | record, split="train", columns=columns)
    assert by_text(ranking, "label") == {"a": 1, "b": 0}


def test_a_key_that_may_hold_labels_is_pointed_out_on_any_line(read, caplog):
    plain = {"query": "q", "article": "Moon", "teacher": "t", "candidates": [{"text": "a"}]}
    read(plain)
    assert "WARNING" not in caplog.text
    read(plain, plain | {"candidates": [{"text": "a", "relevance": 1}]})
    assert "'candidates.relevance' may hold passages or labels" in caplog.text
    with pytest.raises(InputError, match="is a click log"):
        read(plain, plain | {"candidates": [{"text": "a", "clicked": True}]})


HITS = {
    "query": "tides",
    "hits": [{"content": text, "qid": 4, "docid": text, "score": 1.5} for text in "xyz"],
}


@pytest.mark.parametrize("options", [{"split": "test"}, {"split": "train", "qrels": "qrels.txt"}])
def test_rankgpt_hits_are_a_first_stage(read, options):
    [ranking] = read(HITS, **options)
    assert (ranking.qid, ranking.labels) == ("4", [0, 0, 0])
    assert [(each.text, each.score) for each in ranking.candidates] == [(t, 1.5) for t in "xyz"]


def test_with_nothing_else_to_learn_the_order_of_hits_is_the_teachers(read, caplog):
    assert by_text(read(HITS, split="train")[0], "teacher_score") == {"x": 3, "y": 2, "z": 1}
    assert "taken for the teacher's" in caplog.text


PASSAGES = ["The moon pulls [2].", "Two lines.\n[7] A footnote.\nQuery: not this one", ""]


def conversation(answer, names="123", keys=("messages", "role", "content", "user", "assistant")):
    body = "".join(f"[{name}] {text}\n" for name, text in zip(names, PASSAGES, strict=False))
    prompt = f"Sort these for: tides in the U.S..\n\n{body}Search Query: tides in the U.S..\nGo."
    outer, role, content, user, assistant = keys
    turns = [("system", "[1] Be brief."), (user, prompt), (assistant, answer)]
    return {outer: [{role: who, content: what} for who, what in turns]}


@pytest.mark.parametrize(
    "record",
    [
        conversation("[3] > [1] > [2]"),
        conversation("[C] > [A] > [B]", ascii_uppercase),
        conversation("[3]>[1]>[2]", keys=("conversations", "from", "value", "human", "gpt")),
    ],
)
def test_conversations(read, record):
    [ranking] = read(record)
    assert ranking.query == "tides in the U.S."
    assert [each.text for each in ranking.candidates] == PASSAGES
    assert ranking.labels == [2, 1, 3]


def test_passages_that_an_answer_leaves_out_come_last(read, caplog):
    assert read(conversation("[2]"))[0].labels == [0, 3, 0]
    assert "1 rankings leave out passages" in caplog.text


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (conversation("[1] > [4]"), r"ranks \[4\], which is not in the prompt"),
        (conversation("[1] > [1]"), r"ranks \[1\] more than once"),
        (conversation("[3] is off topic, so [1] > [2]"), "is not a ranking"),
        (conversation("[1] = [2] > [3]"), "is not a ranking"),
        (conversation("Sorry."), "is not a ranking"),
        (conversation("[1]", names="xyz"), "has no passages"),
        ({"messages": [{"role": "user", "content": "Hi"}]}, "an assistant's ranking"),
        ({"query": "q", "pos": ["a"], "pos_scores": [1, 2]}, "has 2 values for 1 passages"),
        ({"query": "q", "docs": ["a", "b"], "labels": [1]}, "has 1 values for 2 passages"),
        ({"query": "q", "docs": ["a", "b"], "label": 1}, "has 1 values for 2 passages"),
        ({"query": "q", "pos": [7], "neg": [8]}, "data.columns.positive_id=pos"),
        ({"query": "q", "answer": "a", "positive": "b"}, "may be in 'answer' or in 'positive'"),
        ({"query": "q", "text": "a", "neg": "b", "label": 0}, "may be judged by 'label'"),
        ({"query": "", "text": "a"}, "query is blank"),
        ({"query": "q", "pos": ["a"], "neg": ["b"], "pos_scores": [1]}, "both pos_scores and"),
        ({"query": "q", "hits": [{"docid": "d"}]}, r"hits\[0\].content is missing"),
        ({"query": "q", "pos": ["a"] * (MAX_CANDIDATES + 1)}, "limit of 10,000 candidates"),
    ],
)
def test_a_record_that_cannot_be_read_is_named(read, record, message):
    with pytest.raises(InputError, match=f"data, line 1: .*{message}"):
        read(record)


def test_another_key_can_be_the_segment(read):
    record = {"query": "tides", "candidates": [], "article": "Moon"}
    assert read(record, columns={"segment": "article"})[0].segment == "Moon"
    with pytest.raises(InputError, match=r"data\.columns\.segment is 'artcle'"):
        read(record, columns={"segment": "artcle"})


def test_a_line_past_the_limit_is_refused(tmp_path):
    with (path := tmp_path / "huge").open("wb") as file:
        file.truncate(100 * MAX_LINE)  # Sparse. To read it all would take gigabytes.
    with pytest.raises(InputError, match="line 1: longer than the limit of 64,000,000"):
        read_lists(path)


def test_lists_of_ids_are_not_taken_for_texts(read, tmp_path):
    (corpus := tmp_path / "corpus").write_text("d1\tThe moon\nd2\tIce")
    record = {"query": "q", "pos": ["d1"], "neg": ["d2"]}
    with pytest.raises(InputError, match=r"may be ids in data\.corpus"):
        read(record, corpus=str(corpus))
    [named] = read(record, corpus=str(corpus), columns={"positive_id": "pos", "negative_id": "neg"})
    assert by_text(named, "label") == {"The moon": 1, "Ice": 0}
