"""From queries with their judged passages to lists of BM25's candidates."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from msgspec.structs import replace

from lightning_rerank.data.bm25 import Bm25, Found
from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.preparation.known import Known
from lightning_rerank.preparation.matching import Repeats, is_answer, normalised
from lightning_rerank.preparation.options import Mining

_normalised = lru_cache(maxsize=2**17)(normalised)  # A passage is a negative of many queries.

Labels = dict[str, float | None]


@dataclass
class Miner:
    """The lists that it is given hold each query's judged passages, under the corpus's ids."""

    bm25: Bm25
    known: Known
    options: Mining
    counts: Counter[str]
    """How often it departed from the first stage, by reason."""

    def first_stage(self, judged: RankingList) -> RankingList:
        """What BM25 returns. No answer is added, and no guard applies."""
        return replace(judged, candidates=tuple(_candidates(self._search(judged), _labels(judged))))

    def for_training(self, judged: RankingList) -> RankingList:
        """Every answer and the hardest negatives, in BM25's order. Answers it missed come last."""
        found, labels = self._search(judged), _labels(judged)
        allowed = _candidates(found[self.options.skip :], labels)
        wanted = self._negatives(allowed, self.known.answers(judged))
        wanted.update(each.docid for each in judged.candidates if is_answer(each))
        kept = [*_candidates((each for each in found if each[0].docid in wanted), labels)]
        docids = {each.docid for each in kept}
        missed = [c for c in judged.candidates if is_answer(c) and c.docid not in docids]
        self.counts["Answers that BM25 missed, added"] += len(missed)
        return replace(judged, candidates=(*kept, *missed))

    def without_teachers_favourites(self, ranking: RankingList) -> RankingList:
        """An unjudged passage that the teacher prefers to every answer is likely one too."""
        scores = [each.teacher_score or 0.0 for each in ranking.candidates if is_answer(each)]
        if not (self.options.guard and scores):
            return ranking
        kept = ranking.take(
            index
            for index, each in enumerate(ranking.candidates)
            if each.label is not None or (each.teacher_score or 0.0) <= max(scores)
        )
        reason = "Negatives that the teacher prefers to every answer, left out"
        self.counts[reason] += len(ranking) - len(kept)
        return kept

    def _search(self, judged: RankingList) -> list[Found]:
        """An answer stands once, where it or a copy of it is first found."""
        barred, depth = self.known.never_negatives(judged), self.options.depth
        found = self.bm25.search(judged.query, depth + len(barred))
        if not barred:
            return found
        kept: dict[str, Found] = {}
        for each, score in found:
            if len(kept) == depth:
                break
            self.counts["Copies of the query or of an answer, left out"] += each.docid in barred
            if shown := barred.get(each.docid, each):
                kept.setdefault(shown.docid, (shown, score))
        return list(kept.values())

    def _negatives(self, found: Iterable[Candidate], answers: list[Candidate]) -> set[str]:
        guarded = answers if self.options.guard else []
        guards = [Repeats(_normalised(each.passage)) for each in guarded]
        docids: set[str] = set()
        for each in found:
            if len(docids) == self.options.negatives:
                break
            if is_answer(each):
                continue
            if each.label is None and any(repeats(_normalised(each.passage)) for repeats in guards):
                self.counts["Negatives that repeat an answer, left out"] += 1
            else:
                docids.add(each.docid)
        return docids


def _labels(judged: RankingList) -> Labels:
    return {each.docid: each.label for each in judged.candidates}


def _candidates(found: Iterable[Found], labels: Labels) -> Iterator[Candidate]:
    """Made as they are asked for, since a training list takes few of what BM25 finds."""
    for each, score in found:
        yield replace(each, score=round(score, 4), label=labels.get(each.docid))
