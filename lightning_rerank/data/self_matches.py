"""Queries that find themselves, in collections such as ArguAna whose corpus holds its queries.

BEIR drops every result whose docid is its qid, and trec_eval drops none. Many collections number
their queries and their documents alike, so here an equal number alone proves nothing.
"""

from collections.abc import Collection, Iterable, Mapping

from lightning_rerank.data.lists import Candidate, Qrels, RankingList, Run
from lightning_rerank.data.words import wording

_PAST_CHANCE = 5


def is_self_match(ranking: RankingList, candidate: Candidate, answers: Collection[str]) -> bool:
    """Whether a candidate under the query's own id is the query, and none of its `answers`."""
    if candidate.docid != ranking.qid or ranking.qid in answers:
        return False
    query = wording(ranking.query)
    if query in (wording(candidate.passage), wording(candidate.text)):
        return True
    # With no answer known, the id and the title may well be those of the answer.
    return bool(answers) and (_is_name(ranking.qid) or query == wording(candidate.title))


def in_lists(lists: Iterable[RankingList], qrels: Qrels) -> set[str]:
    """The qids whose lists hold their own query."""
    qids = set()
    for ranking in lists:
        labels = {each.docid: each.label or 0 for each in ranking.candidates}
        answers = _answers(labels | qrels.get(ranking.qid, {}))
        if any(is_self_match(ranking, each, answers) for each in ranking.candidates):
            qids.add(ranking.qid)
    return qids


def in_run(run: Run, qrels: Qrels) -> set[str]:
    """The same with no texts to compare. Numbers count where most queries rank their own first."""
    judged = run.keys() & qrels.keys()
    found = {qid for qid in judged if qid in run[qid] and qid not in _answers(qrels[qid])}
    first = sum(run[qid][qid] == max(run[qid].values()) for qid in found)
    is_the_rule = first >= _PAST_CHANCE and first > len(judged) / 2
    return {qid for qid in found if is_the_rule or _is_name(qid)}


def lists_without(lists: Iterable[RankingList], qids: Collection[str]) -> list[RankingList]:
    return [
        ranking.take(i for i, each in enumerate(ranking.candidates) if each.docid != ranking.qid)
        if ranking.qid in qids
        else ranking
        for ranking in lists
    ]


def run_without(run: Run, qids: Collection[str]) -> Run:
    return run | {
        qid: {docid: score for docid, score in run[qid].items() if docid != qid}
        for qid in qids
        if qid in run
    }


def _answers(labels: Mapping[str, float]) -> set[str]:
    return {docid for docid, label in labels.items() if label > 0}


def _is_name(qid: str) -> bool:
    """Unlike two numbers, two names are not equal by chance."""
    return not qid.isdigit()
