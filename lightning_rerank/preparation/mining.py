"""From queries with their judged passages to lists of BM25's candidates."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate, RankingList, query_key
from lightning_rerank.preparation.bm25 import Bm25
from lightning_rerank.preparation.matching import is_answer, repeats, word_pairs
from lightning_rerank.preparation.options import Mining


@dataclass
class Miner:
    """The lists that it is given hold each query's judged passages, under the corpus's ids."""

    bm25: Bm25
    options: Mining
    counts: Counter[str]
    """How often it departed from the first stage, by reason."""

    def first_stage(self, judged: RankingList) -> RankingList:
        """What BM25 returns. The judgements decide the labels, and nothing else."""
        labels = {each.docid: each.label for each in judged.candidates}
        found = self.bm25.search(judged.query, self.options.depth)
        return replace(
            judged, candidates=tuple(replace(each, label=labels.get(each.docid)) for each in found)
        )

    def for_training(self, lists: Sequence[RankingList]) -> Iterator[RankingList]:
        """Every answer and the hardest negatives, in BM25's order. Answers it missed come last."""
        # One question may have been judged under several qids.
        answers: dict[int, list[Candidate]] = defaultdict(list)
        for judged in lists:
            answers[query_key(judged.query)] += filter(is_answer, judged.candidates)
        for judged in lists:
            found = self.first_stage(judged).candidates
            allowed = found[self.options.skip :]
            negatives = self._negatives(allowed, answers[query_key(judged.query)])
            kept = [each for each in found if is_answer(each) or each.docid in negatives]
            docids = {each.docid for each in kept}
            missed = [c for c in judged.candidates if is_answer(c) and c.docid not in docids]
            self.counts["Answers that BM25 missed, added"] += len(missed)
            yield replace(judged, candidates=(*kept, *missed))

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

    def _negatives(self, found: Iterable[Candidate], answers: list[Candidate]) -> set[str]:
        answer_pairs = [word_pairs(each.passage) for each in answers] if self.options.guard else []
        docids: set[str] = set()
        for each in found:
            if len(docids) == self.options.negatives:
                break
            if is_answer(each):
                continue
            pairs = word_pairs(each.passage) if answer_pairs and each.label is None else set()
            if any(repeats(pairs, answer) for answer in answer_pairs):
                self.counts["Negatives that repeat an answer, left out"] += 1
            else:
                docids.add(each.docid)
        return docids
