"""Queries, a corpus and judgements: a BEIR folder, loose files, or `irds:NAME`."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lightning_rerank.data.files import columns
from lightning_rerank.data.files.records import open_records
from lightning_rerank.data.files.rows import Row, read_rows
from lightning_rerank.data.lines import read_lines
from lightning_rerank.data.lists import Candidate, Qrels
from lightning_rerank.data.readers import irds
from lightning_rerank.data.readers.options import ReadOptions
from lightning_rerank.data.trec import read_qrels
from lightning_rerank.errors import InputError

_BEIR_SPLITS = {"train": "train", "val": "dev", "test": "test"}
_TREC_TOPIC = re.compile(
    r"<num>\s*(?:Number:)?\s*([^\s<]+).*?<title>\s*(?:Topic:)?([^<]*)", re.DOTALL | re.IGNORECASE
)


class Collection(NamedTuple):
    queries: dict[str, str]
    """Texts by qid. A BEIR folder's are those of all its splits: `qrels` has this split's."""
    corpus: Callable[[], Iterator[Candidate]]
    """Each call streams the passages from the start."""
    qrels: Qrels | None


def is_collection(path: str | Path) -> bool:
    return irds.is_dataset(str(path)) or _beir_file(str(path), "corpus") is not None


def open_collection(path: str | Path | None, options: ReadOptions) -> Collection:
    """The collection at `path`, or else in `options`. The files that they name replace its own."""
    source = str(path or options.corpus or "")
    qrels = read_qrels(options.qrels) if options.qrels else own_qrels(source, options)
    if irds.is_dataset(source):
        queries = read_queries(options.topics) if options.topics else irds.read_queries(source)
        return Collection(queries, partial(irds.stream_corpus, source), qrels)
    topics = options.topics or _beir_file(source, "queries")
    corpus = _beir_file(source, "corpus") or options.corpus
    if not (topics and corpus):
        where = f"{path}: " if path else ""
        raise InputError(
            f"{where}ids need their texts: set data.topics and data.corpus, or data.corpus to a "
            "BEIR folder, which holds corpus.jsonl and queries.jsonl"
        )
    return Collection(read_queries(topics), partial(stream_corpus, corpus), qrels)


def own_qrels(path: str, options: ReadOptions) -> Qrels | None:
    """What a collection holds for this split. No other stands in, lest tests be trained on."""
    if irds.is_dataset(path):
        return irds.read_qrels(path)
    file = is_collection(path) and _beir_file(f"{path}/qrels", _BEIR_SPLITS[options.split])
    return read_qrels(file) if file else None


def read_queries(path: str | Path) -> dict[str, str]:
    """Texts by qid, from a table, from JSON Lines or from TREC's `<top>` blocks."""
    queries: dict[str, str] = {}
    for origin, row in _query_rows(str(path)):
        if queries.setdefault(row["qid"], row["query"]) != row["query"]:
            raise InputError(f"{origin}: qid {row['qid']!r} has two different queries")
    return queries


def stream_corpus(path: str | Path) -> Iterator[Candidate]:
    for _, row in read_rows(str(path), open_records(str(path), "train"), _CORPUS, {}):
        yield Candidate(row["docid"], row["passage"], row.get("title", ""))


def _query_rows(path: str) -> Iterator[Row]:
    opened = open_records(path, "train")
    if opened or next(read_lines(path))[1].lower() != "<top>":
        return read_rows(path, opened, _QUERIES, {})
    topics = _TREC_TOPIC.findall("\n".join(line for _, line in read_lines(path)))
    return ((path, {"qid": qid, "query": " ".join(title.split())}) for qid, title in topics)


def _beir_file(folder: str, stem: str) -> str | None:
    files = sorted(Path(folder).expanduser().glob(f"{stem}.*")) if folder else []
    known = [f for f in files if {".jsonl", ".tsv", ".csv", ".parquet"} & set(f.suffixes[:1])]
    return str(known[0]) if known else None


def _id_and(roles: Sequence[str], rows: list[list[str]]) -> Sequence[str] | None:
    """Two columns with no header, unless the first is plainly the text."""
    return roles if len(rows[0]) == 2 and rows[0][0].count(" ") <= rows[0][1].count(" ") else None


_QUERIES = columns.Schema(
    {"qid": (*columns.QID, "id", "topic"), "query": (*columns.QUERY, "text", "title")},
    required=[("qid", "query")],
    unnamed=partial(_id_and, ("qid", "query")),
)
_CORPUS = columns.Schema(
    {"docid": (*columns.DOCID, "id"), "passage": (*columns.PASSAGE, "segment"), "title": ["title"]},
    required=[("docid", "passage")],
    unnamed=partial(_id_and, ("docid", "passage")),
)
