import csv
import io
import json
from pathlib import Path

import pyarrow as pa
import pytest
import yaml
from pyarrow import parquet

from lightning_rerank.data.readers import ReadOptions, read_lists
from lightning_rerank.data.readers.roles import ROLES
from lightning_rerank.errors import InputError

HEADER = ["qid", "query", "docid", "passage", "label"]
ROWS = [
    ["007", "NA", "01", 'Sodium; "Na", for short', 1.5],
    ["08", "tides", "01", "The moon\npulls", 1],
    ["007", "NA", "1", '"Not available"', 0],
    ["08", "tides", "02", "Café", None],
]
EXPECTED = [
    ("007", "NA", [("01", 'Sodium; "Na", for short', 1.5), ("1", '"Not available"', 0)]),
    ("08", "tides", [("01", "The moon\npulls", 1), ("02", "Café", None)]),
]


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, **columns):
        path = tmp_path / "data"
        if isinstance(content, str):
            path.write_bytes(content.encode())
        else:
            parquet.write_table(pa.Table.from_pylist(content), path)
        return [
            (r.qid, r.query, [(each.docid, each.text, each.label) for each in r.candidates])
            for r in read_lists(path, options=ReadOptions(columns=columns))
        ]

    return read


RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
SAVED = {
    "csv": table(),
    "tsv": table(delimiter="\t"),
    "parquet": RECORDS,
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "byte-order mark": "\ufeff" + table(),
    "crlf": table().replace("\n", "\r\n"),
    "semicolons and decimal commas": "sep=;\n" + table(delimiter=";").replace("1.5", "1,500"),
    "all quoted": table(quoting=csv.QUOTE_ALL).replace("1.5", "1,5"),
    "header case": table([["QID", " Query", "Doc ID", "PASSAGE", "Label"], *ROWS]),
    "empty rows": table([[], HEADER, [""] * 5, *ROWS[:2], [], *ROWS[2:], [""] * 5]),
    "title": table([["Judgements, May", "", "", "", ""], [], HEADER, *ROWS]),
    "title in tsv": "Judgements, May\n" + table(delimiter="\t"),
    "other columns": table([[n, *row[::-1], ""] for n, row in enumerate([HEADER, *ROWS])]),
    "two files joined": table([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "two marked files joined": table([HEADER, *ROWS[:2]]) + "\ufeff" + table([HEADER, *ROWS[2:]]),
    "another header": table([HEADER, *ROWS[:2]])
    + table([[name.title() for name in HEADER[::-1]], *(row[::-1] for row in ROWS[2:])]),
    "merged cells": table([HEADER, ROWS[0], ["", "", *ROWS[2][2:]], ROWS[1], ["", *ROWS[3][1:]]]),
    "a position column": table([[*HEADER, "pos"], *([*row, n] for n, row in enumerate(ROWS))]),
    "a parent document": table(
        [["qid", "query", "pid", "body", "label", "docid", "doc"], *([*r, 5, "D5"] for r in ROWS)]
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, name):
    assert read(SAVED[name]) == EXPECTED


def test_columns_can_be_named(read):
    text = table([["qid", "Frage", "docid", "Absatz", "score"], *ROWS])
    assert read(text, query="frage", passage="Absatz", label="score") == EXPECTED


def test_without_ids_rows_are_grouped_by_their_query(read):
    assert read("b\tone two\t1\na\tthree four\tTRUE\nb\tfive\t0\n") == [
        ("auto-q1", "b", [("auto-d1", "one two", 1), ("auto-d2", "five", 0)]),
        ("auto-q2", "a", [("auto-d1", "three four", 1)]),
    ]


@pytest.mark.parametrize(("cell", "label"), [("yes", 1), ("", None), ("NA", None), ("0,5", 0.5)])
def test_without_a_header_no_label_is_taken_for_a_negative(read, cell, label):
    assert read(f"q\tthe moon\t{cell}\nq\tice floats\tno\n") == [
        ("auto-q1", "q", [("auto-d1", "the moon", label), ("auto-d2", "ice floats", 0)])
    ]


@pytest.mark.parametrize("top", ["", "Mined in May\n\n", "Anchor\tPositive\tNegative\n"])
def test_triples_of_one_query_make_one_list_and_stray_quotes_are_text(read, top):
    lists = read(f'{top}NA\t"A salt\tb, c\nother\td e"\tf\nNA\t"A salt\t"G" h\n')
    assert [
        (query, {text: y for _, text, y in found}, len(found)) for _, query, found in lists
    ] == [
        ("NA", {'"A salt': 1, "b, c": 0, '"G" h': 0}, 3),
        ("other", {'d e"': 1, "f": 0}, 2),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("query\ttext\tlabel\nq\ta\t1,234", "line 2: label '1,234' may be 1.234 or 1234"),
        ("query,text,label\nq,a,high", "line 2: label 'high' is not a number"),
        ("query,text,label\nq,a, b,1", "line 2: expected 3 cells, found 4"),
        ('query,text,label\nq,"a,1\nq,b,0', "line 2: .*a quoted cell ends with a quote"),
        ("query,text,label\n,a,1\nq,b,0", "line 2: query is blank"),
        ("query,text,label\nq,a,1\n,,1", "line 3: .*row of totals"),
        ("query,text,label\nq,a,1\nTotal,,1", "line 3: .*row of totals"),
        ("query,text,Text\nq,a,b", "line 1: two columns are named"),
        ("qid,query,text\n1,q,a\n1,r,b", "line 3: qid '1' has the query 'r', but 'q' in .*line 2"),
        ("query,docid,text\nq,1,a\nq,1,b", "duplicate docid '1'"),
        ("query,text,label\n", "no rows below the header"),
        ("Frage;Der Absatz;Note\nq;a b;1", "found 'Frage', 'Der Absatz', 'Note'.*data.columns"),
        ("q\tgood\tbad\nq\ta b\tc d", "found 'q', 'good', 'bad'"),
        ("q\ta b\tgood\nq\tc d\tbad", "found 'q', 'a b', 'good'"),
        ("q\ta b\tso so\nq\tc d\tnot so\nr\te f\tso so\nr\tg h\tnot so", "found 'q', 'a b'"),
        ("q1\twhy tides\tthe moon\nq2\twhy ice\tthe cold", "found 'q1', 'why tides'"),
        ("11\t12\t13\n21\t22\t23", "may be `qid docid rank` or `qid docid score`"),
        ("Term,Item name,Item details\nred hat,Wool hat,A warm hat.", "found 'Term'.*query=1"),
        ("问题\t标题\t内容\n潮汐\t月亮\t月亮引起潮汐。", "found '问题'"),
        (f"खोज\t{'उत्पाद का शीर्षक ' * 2}\t{'उत्पाद का विवरण ' * 2}\nजूते\tलाल\tहल्का", "found 'खोज'"),
        ("Term,Item name,\nred hat,Wool hat,1\nred hat,A cap,0", "found 'Term'"),
        ('{"query": 1, "positive": 7, "negative": 8}', "may be ids in data.corpus"),
        ("query,text,label\nq,,1\nq,,0", "its passages are all empty"),
        ("query,docid,line,text\nq,P,1,a\nq,P,2,b", r"data.columns.docid=docid\+line"),
        ("q\ta b\t1\nq\tc d\t2", "may be `query passage label` or `query passage rank`"),
        ("x\twhy ice\tIt is cold\t1", "may be `query title passage label` or `qid query"),
        ("q;a, b;0,5\nq;c, d;1,5", "both ',' and ';' make columns"),
        ("query,pos,neg\nq,a,b\nquery,text,label\nq,a,1", "line 3: a header with other columns"),
        ('query\ttext\nq\t"a\nb\tc"', "line 2: its quote may open a cell that ends on line 3"),
        ("query,pos,neg\nq,['a'],\"['b', 'c']\"", "lists of passages, printed as text"),
        ("user,query,text,clicked\nu,q,a,1\nu,q,b,0", "is a click log, by its 'clicked'"),
        ("query,positive,clicks\nq,a,5\nq,b,0", "is a click log, by its 'clicks'"),
        ("session,query,text,rank,label\ns,q,a,1,1", "is a click log, by its 'session'"),
        ("query,pos,neg\nq,a,b\nquery,worse,better\nr,c,d", "line 3: a header with other columns"),
        (
            '{"query": "q", "text": "a", "label": 1}\n{"query": "r", "text": "b", "stars": 1}',
            "both ratings and labels",
        ),
        ("User,Search,ClickURL\nu,q,a", "is a click log, by its 'ClickURL'"),
        ("visit,query,text,label\n1,q,a,1\n2,q,a,0", "two different labels, as in a click log"),
        ("q,a,b,c\nq,query,text,d\nq,e,f,g", "line 1: this may be a row of the table"),
        ("query,docid,label\nq,d1,1", "no texts for its passages, only ids: set data.corpus"),
        ("qid,Frage,text\n1,q,a", r"set data.topics, or if one of \['Frage'\]"),
        ('```\n{"query": "q", "candidates": []}', "line 1: not valid JSON"),
        ("PAR1 and no more", "cannot be read as Parquet"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_named_column_must_be_there(read):
    with pytest.raises(InputError, match=r"data\.columns\.label is 'grade', but the columns are"):
        read(table(), label="grade")


@pytest.mark.parametrize("labels", [[1, 0, 0], [0, 0, 1]])
def test_a_table_that_is_sorted_by_label_does_not_give_its_labels_away(read, caplog, labels):
    rows = [[f"query {n}", f"text {n} {i}", y] for i, y in enumerate(labels) for n in range(30)]

    def places(header, rows):
        lists = read(table([["query", "text", "label", *header], *rows]))
        return {(docid, i) for *_, each in lists for i, (docid, _, y) in enumerate(each) if y}

    as_given = {(f"auto-d{labels.index(1) + 1}", labels.index(1))}
    assert places(["score"], [[*row, 1] for row in rows]) == as_given
    assert as_given < places([], [*rows, ["z", "a", 0], ["z", "b", 1], ["z", "c", 0]])
    assert "WARNING" not in caplog.text
    assert places([], rows) == {("auto-d1", 0), ("auto-d2", 1), ("auto-d3", 2)}
    assert "30 lists are put in a neutral order" in caplog.text


def labels(lists):
    return [{text: label for _, text, label in found} for *_, found in lists]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("潮汐\t月亮\t1\n潮汐\t冰\t0", {}),
        ("潮汐\t\t月亮\t1\n潮汐\t-\t冰\t0", {}),
        ("潮汐\t\t月亮\t\t冰\t0", {}),
        ("潮汐\t月亮\t冰", {"query": "1", "positive": "2", "negative": "3"}),
        (
            "Suche,Gut,Falsch 1,Falsch 2\nq,月亮,,冰",
            {"query": "suche", "positive": "gut", "negative": "falsch"},
        ),
        ("question,answer,label\nq,月亮,1\nq,冰,0", {"positive": "answer"}),
        ("query,positive,label\nq,月亮,1\nq,冰,0", {}),
        ("query\tpositive\tnegative\nq\t月亮\t冰\nquery\tnegative\tpositive\nq\t冰\t月亮", {}),
    ],
)
def test_the_answer_is_told_from_the_other_passage(read, text, columns):
    assert labels(read(text, **columns)) == [{"月亮": 1, "冰": 0}]


@pytest.mark.parametrize(
    ("text", "passages"),
    [
        ("q r\tMoon\ta b\t1\nq r\t-\tc d\t0", {"Moon: a b", "c d"}),
        ("q r\tMoon\ta b\tIce\tc d\t0", {"Moon: a b", "Ice: c d"}),
        ("query,title,positive\nq,Moon,a", {"Moon: a"}),
        ("query,pos_title,pos,neg_title,neg\nq,Moon,a,Ice,b", {"Moon: a", "Ice: b"}),
    ],
)
def test_titles_stay_with_their_passages(tmp_path, text, passages):
    (tmp_path / "data").write_text(text)
    assert {each.passage for each in read_lists(tmp_path / "data")[0].candidates} == passages


@pytest.mark.parametrize(
    ("name", "given", "columns", "grades"),
    [
        ("label", [5, 1, 3.5], {}, [4, 0, 2.5]),
        ("Note", [4, 1, 2], {"label": "Note"}, [3, 0, 1]),
        ("label", [10, 1, 7], {}, [9, 0, 6]),
        ("stars", [3, 1, 2], {}, [2, 0, 1]),
        ("ratings", [3, 1, 2], {}, [2, 0, 1]),
        ("rating", [5, 0, 1], {}, [5, 0, 1]),
        ("label", [2, 1, 3], {}, [2, 1, 3]),
        ("label", [2, 1, 3], {"rating": "label"}, [1, 0, 2]),
        ("label", [5, 1, 3], {"gain": "label"}, [5, 1, 3]),
    ],
)
def test_the_lowest_rating_is_no_answer(read, name, given, columns, grades):
    rows = [["query", "text", name], *zip("qqr", "abc", given, strict=True)]
    assert [y for *_, found in read(table(rows), **columns) for *_, y in found] == grades


@pytest.mark.parametrize(
    ("name", "pages", "others", "docids"),
    [
        ("SentenceID", "PPP", "xyz", "x y z"),
        ("lineid", "PPP", "xyz", "x y z"),
        ("chunk_id", "PPR", "121", "P-1 P-2 R-1"),
        ("chunk_id", "PRS", "xyz", "P R S"),
    ],
)
def test_of_two_id_columns_the_one_that_tells_passages_apart_counts(
    read, name, pages, others, docids
):
    rows = zip("qqq", pages, others, "abc", "010", strict=True)
    [(*_, found)] = read(table([["Question", "DocumentID", name, "Sentence", "Label"], *rows]))
    assert [docid for docid, *_ in found] == docids.split()


def test_clicks_are_no_labels_even_by_name(read):
    with pytest.raises(InputError, match="is a click log"):
        read("query,text,clicks\nq,a,3\nq,b,0", label="clicks")
    assert labels(read("query,text,clicks,label\nq,a,3,0\nq,b,0,1")) == [{"a": 0, "b": 1}]


@pytest.mark.parametrize(
    ("text", "role", "names", "named", "ignored"),
    [
        ("query,positive,richtig\nq,a,yes\nq,b,no", "label", "richtig", [1, 0], [1, 1]),
        ("query,positive,score\nq,a,3\nq,b,0", "label", "score", [3, 0], [1, 1]),
        ("query,positive,wrong 1,wrong 2\nq,a,b,", "negative", "wrong 1+wrong 2", [1, 0], [1]),
    ],
)
def test_a_column_that_would_change_the_labels_is_named_or_ignored(
    read, caplog, text, role, names, named, ignored
):
    with pytest.raises(InputError) as refusal:
        read(text)
    assert f"data.columns.{role}={names}, and if not, data.columns.ignore={names}" in str(
        refusal.value
    )
    assert labels(read(text, **{role: names})) == [dict(zip("ab", named, strict=True))]
    assert labels(read(text, ignore=names)) == [dict(zip("ab", ignored, strict=False))]
    assert "WARNING" not in caplog.text


def test_beside_answers_alone_any_column_is_pointed_out(read, caplog):
    assert labels(read("id,query,positive,others\n0,q,a,x\n1,q,b,y")) == [{"a": 1, "b": 1}]
    assert ": 'others' may hold passages or labels" in caplog.text


def test_an_ignored_column_takes_no_role(read):
    assert labels(read("query,text,label,grade\nq,a,0,2", ignore="Label")) == [{"a": 2}]


def test_sessions_with_positions_are_a_click_log_whatever_the_label_is_called(read):
    text = "session_id,query,position,text,label\ns,q,1,a,1\ns,q,2,b,0"
    with pytest.raises(InputError, match=r"is a click log.*data\.columns\.ignore=session_id"):
        read(text)
    assert labels(read(text, ignore="session_id")) == [{"a": 1, "b": 0}]


def test_the_config_has_a_key_for_every_role():
    config = yaml.safe_load((Path(__file__).parents[2] / "conf/train.yaml").read_text())
    assert set(config["data"]["columns"]) == set(ROLES)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("query,text,label\nq,a,4.67\nq,b,1", "runs from 1 to 4.67, so every passage is an"),
        ("query,text,label\nq,a,5\nq,b,2", "runs from 2 to 5, so every passage is an"),
        ("query,positive,pos_2,negative\nq,a,b,c", "'pos_2' may hold passages"),
    ],
)
def test_what_may_change_the_answers_is_pointed_out(read, caplog, text, warning):
    read(text)
    assert warning in caplog.text


def test_a_query_may_be_the_name_of_its_column(read):
    assert labels(read("query,pos,neg\nquery,A question.,b")) == [{"A question.": 1, "b": 0}]
