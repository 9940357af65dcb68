"""The collections of ir_datasets, named `irds:NAME`."""

from collections.abc import Iterator
from typing import Any

from lightning_rerank.data.files.extras import import_extra
from lightning_rerank.data.lists import Candidate, Qrels
from lightning_rerank.errors import InputError

_PREFIX = "irds:"


def is_dataset(path: str) -> bool:
    return path.startswith(_PREFIX)


def version(path: str) -> str:
    return str(import_extra("ir_datasets", path).__version__)


def read_queries(path: str) -> dict[str, str]:
    return {query.query_id: query.default_text() for query in _items(path, "queries")}


def stream_corpus(path: str) -> Iterator[Candidate]:
    for doc in _items(path, "docs"):
        if hasattr(doc, "text"):
            yield Candidate(doc.doc_id, doc.text, getattr(doc, "title", None) or "")
        else:
            yield Candidate(doc.doc_id, doc.default_text())


def read_qrels(path: str) -> Qrels | None:
    qrels: Qrels = {}
    for each in _items(path, "qrels") if _load(path).has_qrels() else ():
        qrels.setdefault(each.query_id, {})[each.doc_id] = float(each.relevance)
    return qrels or None


def read_results(path: str) -> Iterator[tuple[str, str, float]] | None:
    """The qid, docid and score of each result of its first stage, if it comes with one."""
    if not _load(path).has_scoreddocs():
        return None
    return ((each.query_id, each.doc_id, float(each.score)) for each in _items(path, "scoreddocs"))


def _items(path: str, kind: str) -> Iterator[Any]:
    dataset = _load(path)
    if not getattr(dataset, f"has_{kind}")():
        raise InputError(f"{path} has no {kind}: name one of its subsets")
    return getattr(dataset, f"{kind}_iter")()


def _load(path: str) -> Any:
    try:
        return import_extra("ir_datasets", path).load(path.removeprefix(_PREFIX))
    except KeyError:
        raise InputError(f"{path}: ir_datasets has no dataset of this name") from None
