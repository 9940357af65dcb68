"""Lists from ids: a run, or a collection's judgements, joined with the queries and the corpus."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter

from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.readers import irds
from lightning_rerank.data.readers.candidates import MAX_CANDIDATES, in_neutral_order
from lightning_rerank.data.readers.collection import Collection, open_collection
from lightning_rerank.data.readers.options import ReadOptions
from lightning_rerank.data.readers.spool import Spool
from lightning_rerank.data.trec import stream_run
from lightning_rerank.errors import InputError

Result = tuple[str, str, float | None]
"""A qid, a docid and a score."""


def run_lists(path: str, options: ReadOptions) -> Iterator[RankingList]:
    if not options.corpus:
        raise InputError(
            f"{path} is a TREC run, which has no texts: set data.topics and data.corpus"
        )
    results = (result for _, result in stream_run(path))
    return _joined(path, results, open_collection(None, options))


def collection_lists(path: str, options: ReadOptions) -> Iterator[RankingList]:
    """Its first stage if it has one, and else each query's judged passages."""
    collection = open_collection(path, options)
    if irds.is_dataset(path) and (results := irds.read_results(path)):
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

    with Spool(parts(), list[Result]) as run:
        wanted = ((each.docid, each) for each in collection.corpus() if each.docid in named)
        with Spool(wanted, Candidate) as corpus:
            named.clear()
            for qid in run:
                origin, labels = f"{path}, qid {qid}", (collection.qrels or {}).get(qid, {})
                ranked = [result for chunk in run[qid] for result in chunk]
                ranked.sort(key=lambda result: -(result[2] or 0))  # Ties keep the file's order.
                candidates = tuple(
                    replace(_passage(corpus, docid, origin), score=score, label=labels.get(docid))
                    for _, docid, score in ranked[: MAX_CANDIDATES + 1]
                )
                yield RankingList(qid, collection.queries[qid], candidates, origin=origin)


def _passage(corpus: Spool[Candidate], docid: str, origin: str) -> Candidate:
    if not (found := set(corpus[docid])):
        raise InputError(f"{origin}: {_absent('docid', docid, 'corpus')}")
    if len(found) > 1:
        raise InputError(f"{origin}: docid {docid!r} has two different texts in the corpus")
    return found.pop()


def _absent(key: str, value: str, where: str) -> str:
    hint = "; ids are text, so a spreadsheet's 7.0 or 7 is not 007" if value.isdigit() else ""
    return f"{key} {value!r} is not in the {where}{hint}"
