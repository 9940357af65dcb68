"""Any input as lists, with its judgements and, where it is to be mined, its corpus."""

import logging
from typing import NamedTuple, get_args

from lightning_rerank.data.labelling import read_labelled
from lightning_rerank.data.lists import Qrels, RankingList
from lightning_rerank.data.readers import (
    irds,
    is_collection,
    open_collection,
    read_lists,
    stream_corpus,
)
from lightning_rerank.data.readers.collection import own_qrels
from lightning_rerank.errors import InputError
from lightning_rerank.preparation.corpus import Corpus, absorb, by_docid, with_judged
from lightning_rerank.preparation.options import Options
from lightning_rerank.preparation.splitting import Sides
from lightning_rerank.settings.run import SplitName

log = logging.getLogger(__name__)


class Source(NamedTuple):
    sides: Sides
    """`train` is yet to be split. Any other side is the collection's own."""
    qrels: Qrels
    """Empty where the lists' own labels are all that is known."""
    corpus: Corpus | None = None
    """With one, each list holds only its query's judged passages, and is yet to be mined."""


def read_source(options: Options) -> Source:
    sides, qrels, corpus = _lists(options) if _has_lists(options) else _collection(options)
    if corpus is None:
        return Source(sides, qrels)
    docids = [d for lists in sides.values() for each in lists for d in qrels.get(each.qid, ())]
    if absent := [docid for docid in docids if docid not in corpus]:
        problem = f"{len(absent)} judged passages, such as {absent[0]!r}, are not in the corpus"
        if len(absent) == len(docids):
            raise InputError(f"all {problem}: check the docids")
        log.warning(f"{problem}. They stay in the qrels.")
    judged = {name: [with_judged(r, corpus, qrels) for r in lists] for name, lists in sides.items()}
    return Source(judged, qrels, corpus)


def read_field(options: Options, name: str) -> dict[str, str]:
    """Each list's value of a key or a column, by qid."""
    if not (options.input and _has_lists(options)):
        raise InputError(f"--split-by {name}: a collection has no fields; use query or answer")
    columns = {} if name == "segment" else {"segment": name}
    try:
        lists = read_lists(options.input, options.limit, options.reading(None, **columns))
    except InputError as error:
        reason = str(error).replace("data.columns.segment", "the field")
        raise InputError(f"--split-by {name}: {reason}") from None
    for ranking in lists:
        if not ranking.segment:
            raise InputError(f"--split-by {name}: {ranking.origin} has no {name!r}")
    return {ranking.qid: ranking.segment for ranking in lists}


def _has_lists(options: Options) -> bool:
    path = options.input or ""
    if irds.is_dataset(path):
        return not options.mine and bool(irds.read_results(path))
    return bool(path) and not is_collection(path)


def _lists(options: Options) -> Source:
    path, reading = options.input or "", options.reading()
    labelled, full_qrels = read_labelled(path, options.limit, reading, list)
    lists, qrels = [each.ranking for each in labelled], full_qrels or {}
    if not options.mine:
        return Source({"train": lists}, qrels)
    if not (qrels or options.teacher or options.test == 1) and _are_bare_pairs(lists):
        raise InputError(
            f"{path} has no labels, so mining would give lists with no answer. If each passage "
            "answers its query, name its column with --column positive=NAME. Otherwise add "
            "--column label=NAME, --qrels or --teacher."
        )
    corpus: Corpus = {}
    if options.corpus and is_collection(options.corpus):
        corpus = by_docid(open_collection(options.corpus, reading).corpus())
    elif options.corpus:
        corpus = by_docid(stream_corpus(options.corpus))
    size = len(corpus)
    qrels = absorb(corpus, lists, qrels)
    log.info(f"The corpus takes {len(corpus) - size:,} passages from {path}.")
    return Source({"train": lists}, qrels, corpus)


def _are_bare_pairs(lists: list[RankingList]) -> bool:
    """Such as questions with their answers. A first stage gives scores, or several passages."""
    values = ((c.label, c.score, c.teacher_score) for r in lists for c in r.candidates)
    is_bare = all(each == (None, None, None) for each in values)
    return is_bare and sum(len(ranking) == 1 for ranking in lists) > len(lists) / 2


def _collection(options: Options) -> Source:
    path = options.input or options.corpus or ""
    collection = open_collection(options.input, options.reading())
    judgements: dict[str, Qrels] = {}
    if not (options.qrels or irds.is_dataset(path) or options.test == 1):
        found = ((name, own_qrels(path, options.reading(name))) for name in get_args(SplitName))
        judgements = {name: own for name, own in found if own}
        if judgements and "train" not in judgements:
            log.warning(f"{path} has no training queries. To split others, name them with --qrels.")
    # With no judgements at all, every query counts, and a teacher can label them.
    judgements = judgements or {"train": collection.qrels or {q: {} for q in collection.queries}}
    sides, qrels = {}, Qrels()
    for name, own in judgements.items():
        if absent := [qid for qid in own if qid not in collection.queries]:
            raise InputError(f"the qrels judge qid {absent[0]!r}, which is not among the queries")
        sides[name] = [
            RankingList(qid, collection.queries[qid], (), origin=f"{path}, qid {qid}")
            for qid in sorted(own)[: options.limit]
        ]
        qrels |= {qid: labels for qid, labels in own.items() if labels}
    return Source(sides, qrels, by_docid(collection.corpus()))
