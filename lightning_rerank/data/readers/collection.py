"""Queries, a corpus and judgements: a BEIR folder, loose files, or `irds:NAME`."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lightning_rerank.data.files import columns
from lightning_rerank.data.files.columns import Report
from lightning_rerank.data.files.grids import Row, UnknownColumns
from lightning_rerank.data.files.headers import id_and
from lightning_rerank.data.files.rows import read_rows
from lightning_rerank.data.lists import Candidate, Qrels
from lightning_rerank.data.readers import irds
from lightning_rerank.data.readers.options import ReadOptions
from lightning_rerank.data.readers.topics import Topics, is_markup, topic_rows
from lightning_rerank.data.trec import read_qrels
from lightning_rerank.errors import InputError

_BEIR_SPLITS = {"train": "train", "val": "dev", "test": "test"}
_QUERIES = columns.Schema(
    {"qid": (*columns.QID, "id", "topic"), "query": (*columns.QUERY, "text", "title")},
    required=[("qid",), ("query",)],
    layouts=partial(id_and, "query", "qid"),
)
_CORPUS = columns.Schema(
    {"docid": (*columns.DOCID, "id"), "passage": (*columns.PASSAGE, "segment"), "title": ["title"]},
    required=[("docid",), ("passage",)],
    layouts=partial(id_and, "passage", "docid"),
)


class Collection(NamedTuple):
    queries: dict[str, str]
    """Texts by qid. A BEIR folder's are those of all its splits: `qrels` has this split's."""
    corpus: Callable[[], Iterator[Candidate]]
    """Each call streams the passages from the start."""
    qrels: Qrels | None


def is_collection(path: str | Path) -> bool:
    return irds.is_dataset(str(path)) or _beir_file(str(path), "corpus") is not None


def open_collection(
    path: str | Path | None, options: ReadOptions, *, quiet: bool = False
) -> Collection:
    """The collection at `path`, or else in `options`. The files that they name replace its own."""
    qrels = open_qrels(str(path or options.corpus or ""), options, quiet=quiet)
    corpus = open_corpus(path, options)
    if corpus is None or (queries := open_queries(path, options)) is None:
        where = f"{path}: " if path else ""
        raise InputError(
            f"{where}ids need their texts: set data.topics and data.corpus, or data.corpus to a "
            "BEIR folder, which holds corpus.jsonl and queries.jsonl"
        )
    return Collection(queries, corpus, qrels)


def open_queries(path: str | Path | None, options: ReadOptions) -> dict[str, str] | None:
    source = str(path or options.corpus or "")
    if topics := options.topics or _beir_file(source, "queries"):
        return read_queries(topics)
    return irds.read_queries(source) if irds.is_dataset(source) else None


def open_corpus(
    path: str | Path | None, options: ReadOptions
) -> Callable[[], Iterator[Candidate]] | None:
    if irds.is_dataset(source := str(path or options.corpus or "")):
        return partial(irds.stream_corpus, source)
    file = _beir_file(source, "corpus") or options.corpus
    return partial(stream_corpus, file) if file else None


def open_qrels(collection: str, options: ReadOptions, *, quiet: bool = False) -> Qrels | None:
    """`quiet` leaves it to whoever labels the lists to say what was read."""
    if options.qrels:
        return read_qrels(options.qrels, quiet=quiet)
    return own_qrels(collection, options, quiet=quiet)


def own_qrels(path: str, options: ReadOptions, *, quiet: bool = False) -> Qrels | None:
    """What a collection holds for this split. No other stands in, lest tests be trained on."""
    if irds.is_dataset(path):
        return irds.read_qrels(path)
    file = is_collection(path) and _beir_file(f"{path}/qrels", _BEIR_SPLITS[options.split])
    return read_qrels(file, quiet=quiet) if file else None


def read_queries(path: str | Path) -> dict[str, str]:
    """Texts by qid, from a table, from JSON Lines or from TREC's topics."""
    path, report = str(path), Report(str(path))
    queries: dict[str, str]
    if is_markup(path):
        queries, rows = Topics(), topic_rows(path, report)
    else:
        queries, rows = {}, _rows(path, _QUERIES, report)
    for origin, row in rows:
        if queries.setdefault(row["qid"], row["query"]) != row["query"]:
            raise InputError(f"{origin}: qid {row['qid']!r} has two different queries")
    report.summarise(queries=len(queries))
    return queries


def stream_corpus(path: str | Path) -> Iterator[Candidate]:
    report, count = Report(str(path)), 0
    for _, row in _rows(str(path), _CORPUS, report):
        count += 1
        yield Candidate(row["docid"], row["passage"], row.get("title", ""))
    report.summarise(passages=count)


def _rows(path: str, schema: columns.Schema, report: Report) -> Iterator[Row]:
    try:
        yield from read_rows(path, schema, report, "train")
    except UnknownColumns as error:
        raise InputError(f"{error}. Give them those names, in a header or as keys") from None


def _beir_file(folder: str, stem: str) -> str | None:
    files = sorted(Path(folder).expanduser().glob(f"{stem}.*")) if folder else []
    known = [f for f in files if {".jsonl", ".tsv", ".csv", ".parquet"} & set(f.suffixes[:1])]
    return str(known[0]) if known else None
