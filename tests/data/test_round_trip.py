"""Random lists, written in each shape and spelling, read back the same or are refused."""

import csv
import json
from random import Random

import pyarrow as pa
import pytest
from openpyxl import Workbook
from pyarrow import parquet

from lightning_rerank.data.readers import read_lists
from lightning_rerank.errors import InputError

ROUNDS = 10
PIECES = [
    *("tides", "the moon pulls", "It floats.", "NA", "no", "1", "0,5", "d7", "query", "text"),
    *("潮汐", "月亮引起潮汐。", "चाँद खींचता है", "прилив", "المد والجزر", "น้ำขึ้น", "🌊"),
    *("def f():\n\treturn 1", "a\tb\nc\td", 'print("a, b")', '"', "x = [1]; y | z", '{"a": 1}'),
    "a user, id, text, and date",
]
SPELLINGS = [str, str.upper, str.title, lambda name: f" {name.replace('_', ' ')} "]


def random_lists(random):
    """Each query's passages, of which the first is the answer."""

    def texts(count):
        found = {}
        while len(found) < count:
            found[random.choice([" ", ""]).join(random.choices(PIECES, k=random.randint(1, 3)))] = 1
        return list(found)

    return {query: texts(3) for query in texts(random.randint(1, 4))}


def pairs(query, passages):
    return [{"query": query, "passage": t, "label": int(n == 0)} for n, t in enumerate(passages)]


def said(text, role="assistant"):
    return [{"role": role, "content": text}]


ROWS = {
    "pairs": pairs,
    "triples": lambda q, t: [{"query": q, "positive": t[0], "negative": each} for each in t[1:]],
    "n-tuples": lambda q, t: [
        {"anchor": q, "answer": t[0], "negative_1": t[1], "negative_2": t[2]}
    ],
    "RocketQA's pairs": lambda q, t: [{"query": q, "title": ""} | row for row in pairs(q, t)],
    "RocketQA's triples": lambda q, t: [
        {"query": q, "title_pos": "", "para_pos": t[0], "title_neg": "", "para_neg": each, "y": 0}
        for each in t[1:]
    ],
}
RECORDS = {
    "ours": lambda q, t: [
        {
            "query": q,
            "candidates": [{"text": r["passage"], "label": r["label"]} for r in pairs(q, t)],
        }
    ],
    "hits": lambda q, t: [
        {"query": q, "hits": [{"content": r["passage"], "label": r["label"]} for r in pairs(q, t)]}
    ],
    "BGE": lambda q, t: [{"query": q, "pos": t[:1], "neg": t[1:]}],
    "two lists": lambda q, t: [{"query": q, "positive": t[:1], "negative": t[1:]}],
    "labelled list": lambda q, t: [{"query": q, "docs": t, "labels": [1, 0, 0]}],
    "Tevatron": lambda q, t: [
        {
            "query": q,
            "positive_passages": [{"text": t[0]}],
            "negative_passages": [{"text": each} for each in t[1:]],
        }
    ],
    "ms-swift, old": lambda q, t: [{"query": q, "response": t[0], "rejected_response": t[1:]}],
    "ms-swift": lambda q, t: [
        {
            "messages": said(q, "user"),
            "positive_messages": [said(t[0])],
            "negative_messages": [said(each) for each in t[1:]],
        }
    ],
}


def save_json_lines(path, records, random):
    lines = (json.dumps(each, ensure_ascii=random.random() < 0.5) for each in records)
    path.write_text("\n".join(lines), encoding="utf-8")


def save_json(path, records, random):
    path.write_text(json.dumps(records, indent=random.choice([None, 2])))


def save_parquet(path, records, random):
    parquet.write_table(pa.Table.from_pylist(records), path)


def grid(records, random):
    names, spelling = random.sample(list(records[0]), len(records[0])), random.choice(SPELLINGS)
    title = [["Judged in May"], []] * random.randint(0, 1)
    return [*title, [*map(spelling, names)], *([row[name] for name in names] for row in records)]


def save_workbook(path, records, random):
    book = Workbook()
    for row in grid(records, random):
        book.active.append(row)
    book.save(path)


def save_text(path, records, random, rows=None):
    dialect = {
        "delimiter": random.choice("\t\t,;|"),
        "quoting": random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "lineterminator": random.choice(["\n", "\r\n"]),
    }
    with path.open("w", encoding=random.choice(["utf-8", "utf-8-sig"]), newline="") as file:
        csv.writer(file, **dialect).writerows(rows or grid(records, random))


def save_headerless(path, records, random):
    save_text(path, records, random, [list(row.values()) for row in records])


FOR_RECORDS = [save_json_lines, save_json, save_parquet]
FOR_ROWS = [*FOR_RECORDS, save_workbook, save_text, save_headerless]


@pytest.mark.parametrize("save", FOR_ROWS, ids=lambda save: save.__name__)
def test_lists_are_read_back_or_refused(tmp_path, save):
    shapes = ROWS | RECORDS if save in FOR_RECORDS else dict(ROWS)
    if save is save_headerless:
        del shapes["n-tuples"]  # They always need a header.
    random, refused = Random(0), 0
    for name in [*shapes] * ROUNDS:
        lists = random_lists(random)
        mixes = save is save_json_lines and random.random() < 0.5
        names = random.choices(list(shapes), k=len(lists)) if mixes else [name] * len(lists)
        each_query = zip(names, lists.items(), strict=True)
        save(tmp_path / "data", [r for n, each in each_query for r in shapes[n](*each)], random)
        try:
            found = read_lists(tmp_path / "data")
        except InputError:
            refused += 1
            continue
        assert [(r.query, sorted((c.passage, c.label) for c in r.candidates)) for r in found] == [
            (query, sorted(zip(texts, [1, 0, 0], strict=True))) for query, texts in lists.items()
        ], (tmp_path / "data").read_bytes()
    assert refused <= len(shapes) * ROUNDS * {save_text: 0.05, save_headerless: 0.15}.get(save, 0)
