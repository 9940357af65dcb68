"""Refusing mined lists of which most are of no use."""

from collections.abc import Sequence

from lightning_rerank.data.lists import Qrels, RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.preparation.corpus import Corpus
from lightning_rerank.preparation.matching import is_answer
from lightning_rerank.preparation.options import Mining
from lightning_rerank.preparation.splitting import Sides

_ENOUGH_LISTS = 20  # A smaller side may fail by chance, so it counts only with the others.


def check_coverage(sides: Sides, qrels: Qrels, corpus: Corpus, options: Mining) -> None:
    parts = {"lists": [ranking for lists in sides.values() for ranking in lists]}
    parts |= {f"{name} lists": own for name, own in sides.items() if len(own) >= _ENOUGH_LISTS}
    for name, lists in parts.items():
        faults = _faults(lists, qrels, corpus, options)
        if (count := sum(map(len, faults.values()))) > len(lists) / 2:
            reasons = "".join(
                f"\n  For {len(queries):,}, such as {queries[0][:60]!r}, {fault}"
                for fault, queries in faults.items()
            )
            raise InputError(
                f"{count:,} of the {len(lists):,} {name} came out empty or without their answer, "
                f"so nothing was written.{reasons}\nFor queries that do not use their answers' "
                "words, give another retriever's run as INPUT, with --topics and --corpus."
            )


def _faults(
    lists: Sequence[RankingList], qrels: Qrels, corpus: Corpus, options: Mining
) -> dict[str, list[str]]:
    """The queries, by what went wrong and its way out."""
    faults: dict[str, list[str]] = {}
    for ranking in lists:
        # An answer that was added to a training list has no score.
        found = [each for each in ranking.candidates if each.score is not None]
        answers = [docid for docid, label in qrels.get(ranking.qid, {}).items() if label > 0]
        if answers and not any(docid in corpus for docid in answers):
            fault = "no answer is in the corpus: check the docids and --corpus."
        elif not found:
            skipped = f", or only those that --skip {options.skip} leaves out" * bool(options.skip)
            fault = f"no passage shares a word with the query{skipped}: are they in one language?"
        elif answers and not any(map(is_answer, found)):
            fault = f"no answer is in BM25's top {options.depth}: try a larger --depth."
        else:
            continue
        faults.setdefault(fault, []).append(ranking.query)
    return faults
