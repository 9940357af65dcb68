"""A corpus by docid, and telling which of its passages match an answer."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate, Qrels, RankingList
from lightning_rerank.data.words import words
from lightning_rerank.errors import InputError

Corpus = dict[str, Candidate]
"""Passages by docid."""

_NEAR_COPY = 0.8


def by_docid(passages: Iterable[Candidate]) -> Corpus:
    corpus: Corpus = {}
    for each in passages:
        if corpus.setdefault(each.docid, each) != each:
            raise InputError(f"docid {each.docid!r} has two different texts in the corpus")
    return corpus


def absorb(corpus: Corpus, lists: Sequence[RankingList], qrels: Qrels) -> Qrels:
    """Adds the lists' passages to the corpus, and returns their judgements under its docids.

    Passages are matched by their text, as many formats number them afresh in each list. Where
    only one side has the title, the corpus's version is taken, or a model could tell answers from
    mined negatives by their titles.
    """
    untitled = {each.text: docid for docid, each in corpus.items() if each.text and not each.title}
    docids = {each.text: docid for docid, each in corpus.items() if each.title and each.text}
    docids |= {each.passage: docid for docid, each in corpus.items()}
    judged: Qrels = {}
    for ranking in lists:
        listed = {each.docid for each in ranking.candidates}
        labels = {d: label for d, label in qrels.get(ranking.qid, {}).items() if d not in listed}
        for each in ranking.candidates:
            docid, known = each.docid, corpus.get(each.docid)
            if known is None or not _is_same(each, known):
                if known or docid.startswith("auto-"):
                    docid = f"text-{each.tiebreak[0].hex()}"
                docid = docids.setdefault(each.passage, untitled.get(each.text, docid))
                corpus.setdefault(docid, Candidate(docid, each.text, each.title))
            if each.label is not None:
                labels[docid] = max(each.label, labels.get(docid, each.label))
        if labels:
            judged[ranking.qid] = labels
    return judged


def _is_same(one: Candidate, other: Candidate) -> bool:
    """One text under two titles is two passages."""
    return one.passage in (other.passage, other.text) or other.passage == one.text


def with_judged(ranking: RankingList, corpus: Corpus, qrels: Qrels) -> RankingList:
    """The query with those of its judged passages that the corpus has."""
    labels = qrels.get(ranking.qid, {})
    judged = (replace(corpus[d], label=labels[d]) for d in sorted(labels) if d in corpus)
    return replace(ranking, candidates=tuple(judged))


def is_answer(candidate: Candidate) -> bool:
    return (candidate.label or 0) > 0


def normalised(text: str) -> str:
    """The same for texts that differ only in letter case, spacing or punctuation."""
    return " ".join(words(text)) or text


class Repeats:
    """Tells whether a text holds most of an answer's word pairs: a copy, or more around it.

    Both are `normalised`.
    """

    def __init__(self, answer: str) -> None:
        self._words = set(answer.split())
        self._pairs = set(_pairs(answer.split()))

    def __call__(self, text: str) -> bool:
        found, needed = text.split(), _NEAR_COPY * len(self._pairs)
        # Each word that it lacks costs a pair, and words are quicker to count.
        at_most = len(self._pairs) - len(self._words.difference(found))
        return at_most >= needed and len(self._pairs.intersection(_pairs(found))) >= needed


def _pairs(found: list[str]) -> Iterator[tuple[str, str]]:
    return pairwise(["", *found, ""])
