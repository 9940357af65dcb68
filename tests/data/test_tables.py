import csv
import io
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from lightning_rerank.data.readers import ReadOptions, read_lists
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


@pytest.mark.parametrize(("cell", "label"), [("yes", 1), ("NA", None), ("0,5", 0.5)])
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
        ("query,text,label\nq,a,1\n,b,0", "line 3: query is blank"),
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
        ("11\t12\t13\n21\t22\t23", "found '11', '12', '13'"),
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
    assert not caplog.text
    assert places([], rows) == {("auto-d1", 0), ("auto-d2", 1), ("auto-d3", 2)}
    assert "30 lists are put in a neutral order" in caplog.text
