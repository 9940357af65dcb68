"""Lists from ids: a run, or a collection's judgements, joined with the queries and the corpus."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby, islice
from operator import itemgetter

from msgspec.structs import replace

from lightning_rerank.data.files.columns import Report
from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.readers import irds
from lightning_rerank.data.readers.candidates import MAX_CANDIDATES, in_neutral_order
from lightning_rerank.data.readers.collection import (
    Collection,
    open_collection,
    open_corpus,
    open_queries,
)
from lightning_rerank.data.readers.options import ReadOptions
from lightning_rerank.data.readers.spool import Spool
from lightning_rerank.data.trec import RUN_COLUMNS, stream_run
from lightning_rerank.errors import InputError

Result = tuple[str, str, float | None]
"""A qid, a docid and a score."""


def run_lists(path: str, options: ReadOptions, report: Report) -> Iterator[RankingList]:
    if not options.corpus:
        raise InputError(
            f"{path} is a TREC run, which has no texts: set data.topics and data.corpus"
        )
    report.add(RUN_COLUMNS)
    results = (result for _, result in stream_run(path))
    return _joined(path, results, open_collection(None, options, quiet=True))


def collection_lists(path: str, options: ReadOptions, report: Report) -> Iterator[RankingList]:
    """Its first stage if it has one, and else each query's judged passages."""
    collection = open_collection(path, options, quiet=True)
    report.add({"query": ["queries"], "passage": ["corpus"], "label": ["qrels"]})
    if irds.is_dataset(path) and (results := irds.read_results(path)):
        report.add({"score": ["scoreddocs"]})
        return _joined(path, results, collection)
    if not (qrels := collection.qrels):
        raise InputError(f"{path} has no qrels for the {options.split} split: set data.qrels")
    if not any(min(labels.values()) <= 0 for labels in qrels.values()):
        raise InputError(
            f"{path} judges only relevant passages, so it has no lists. Mine them with "
            f"`lightning-rerank prepare`, or name a TREC run and set data.corpus={path}"
        )
    judged = ((qid, docid, None) for qid, labels in qrels.items() for docid in labels)
    lists = _joined(path, judged, collection)
    return (replace(each, candidates=in_neutral_order(each.candidates)) for each in lists)


def _joined(path: str, results: Iterable[Result], collection: Collection) -> Iterator[RankingList]:
    named: set[str] = set()

    def parts() -> Iterator[tuple[str, list[Result]]]:
        for qid, together in groupby(results, itemgetter(0)):
            if qid not in collection.queries:
                raise InputError(f"{path}: {_absent('qid', qid, 'topics')}")
            while chunk := list(islice(together, MAX_CANDIDATES)):
                named.update(docid for _, docid, _ in chunk)
                yield qid, chunk

    run = Spool(parts(), list[Result])
    with closing(run), closing(_passages(collection.corpus(), named)) as corpus:
        for qid in run:
            origin, labels = f"{path}, qid {qid}", (collection.qrels or {}).get(qid, {})
            ranked = [result for chunk in run[qid] for result in chunk]
            ranked.sort(key=lambda result: -(result[2] or 0))  # Ties keep the file's order.
            candidates = tuple(
                replace(_passage(corpus, docid, origin), score=score, label=labels.get(docid))
                for _, docid, score in ranked[: MAX_CANDIDATES + 1]
            )
            yield RankingList(qid, collection.queries[qid], candidates, origin=origin)


class Texts:
    """The queries and passages that a table names only by their ids."""

    def __init__(self, docids: set[str], options: ReadOptions, report: Report) -> None:
        self._queries = open_queries(None, options) if "query" not in report.roles else {}
        corpus = open_corpus(None, options) if docids else list
        if self._queries is None or corpus is None:
            what, key, role = (
                ("queries", "topics", "query") if corpus else ("passages", "corpus", "passage")
            )
            unread = f", or if one of {report.unread} has them, data.columns.{role}=NAME"
            raise InputError(
                f"{report.path} has no texts for its {what}, only ids: set data.{key}"
                + unread * bool(report.unread)
            )
        self._corpus = _passages(corpus(), docids)

    def close(self) -> None:
        self._corpus.close()

    def fill(self, ranking: RankingList, *, passages: bool) -> RankingList:
        if self._queries:
            if ranking.qid not in self._queries:
                raise InputError(f"{ranking.origin}: {_absent('qid', ranking.qid, 'topics')}")
            ranking = replace(ranking, query=self._queries[ranking.qid])
        if not passages:
            return ranking
        found = ((c, _passage(self._corpus, c.docid, ranking.origin)) for c in ranking.candidates)
        candidates = (replace(c, text=known.text, title=known.title) for c, known in found)
        return replace(ranking, candidates=tuple(candidates))


def _passages(corpus: Iterable[Candidate], docids: set[str]) -> Spool[Candidate]:
    """It empties `docids`, which may be millions."""
    spool = Spool(((each.docid, each) for each in corpus if each.docid in docids), Candidate)
    docids.clear()
    return spool


def _passage(corpus: Spool[Candidate], docid: str, origin: str) -> Candidate:
    if not (found := set(corpus[docid])):
        raise InputError(f"{origin}: {_absent('docid', docid, 'corpus')}")
    if len(found) > 1:
        raise InputError(f"{origin}: docid {docid!r} has two different texts in the corpus")
    return found.pop()


def _absent(key: str, value: str, where: str) -> str:
    is_digits = value.removesuffix(".0").isdigit()
    hint = "; ids are text, so a spreadsheet's 7.0 or 7 is not 007" if is_digits else ""
    return f"{key} {value!r} is not in the {where}{hint}"
