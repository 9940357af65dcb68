"""From queries with their judged passages to lists of BM25's candidates."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from msgspec.structs import replace

from lightning_rerank.data.bm25 import Bm25, Found
from lightning_rerank.data.lists import Candidate, Qrels, RankingList
from lightning_rerank.data.self_matches import is_self_match
from lightning_rerank.data.words import wording
from lightning_rerank.errors import InputError
from lightning_rerank.preparation.corpus import Corpus, Repeats, is_answer, normalised
from lightning_rerank.preparation.options import Mining
from lightning_rerank.preparation.splitting import Sides

_normalised = lru_cache(maxsize=2**17)(normalised)  # A passage is a negative of many queries.

_ENOUGH_LISTS = 20  # A smaller side may fail by chance, so it counts only with the others.


class Known:
    """Each query's answers and their copies. `lists` hold judged passages, by the corpus's ids."""

    def __init__(self, corpus: Corpus, lists: Iterable[RankingList]) -> None:
        self._corpus = corpus
        self._answers: dict[tuple[str, str], Corpus] = defaultdict(dict)
        for judged in lists:
            answers = filter(is_answer, judged.candidates)
            self._answers[_question(judged)].update((each.docid, each) for each in answers)
        self._by_passage: dict[int, list[str]] = defaultdict(list)
        self._by_text_below_title: dict[int, list[str]] = defaultdict(list)
        for docid, each in corpus.items():
            self._by_passage[_key(each.passage)].append(docid)
            if each.title:
                self._by_text_below_title[_key(each.text)].append(docid)

    def answers(self, judged: RankingList) -> list[Candidate]:
        """One question may have been judged under several qids."""
        return list(self._answers[_question(judged)].values())

    def never_negatives(self, judged: RankingList) -> dict[str, Candidate | None]:
        """By docid, each with the list's own answer that it is a copy of, if there is one."""
        own = {each.docid: each for each in judged.candidates if is_answer(each)}
        others = (each for each in self.answers(judged) if each.docid not in own)
        barred: dict[str, Candidate | None] = {}
        for each in (Candidate("", judged.query), *others):
            barred |= dict.fromkeys(self._copies(each))
        if (namesake := self._corpus.get(judged.qid)) and is_self_match(judged, namesake, own):
            barred[judged.qid] = None
        for answer in own.values():
            barred |= dict.fromkeys(self._copies(answer), answer)
        return {docid: answer for docid, answer in barred.items() if docid not in own}

    def _copies(self, candidate: Candidate) -> Iterator[str]:
        """A copy may lack the title, but one text under two titles is two passages."""
        key = _key(candidate.passage)
        yield from self._by_passage.get(key, ())
        yield from self._by_text_below_title.get(key, ())
        if candidate.title:
            yield from self._by_passage.get(_key(candidate.text), ())


def _question(ranking: RankingList) -> tuple[str, str]:
    return wording(ranking.query), wording(ranking.instruction)


def _key(text: str) -> int:
    """Smaller than a second copy of the corpus."""
    return hash(wording(text))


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
        return replace(judged, candidates=tuple(_candidates(self._search(judged), judged)))

    def for_training(self, judged: RankingList) -> RankingList:
        """Every answer and the hardest negatives, in BM25's order. Answers it missed come last."""
        found = self._search(judged)
        allowed = _candidates(found[self.options.skip :], judged)
        wanted = self._negatives(allowed, self.known.answers(judged))
        wanted.update(each.docid for each in judged.candidates if is_answer(each))
        kept = [*_candidates((each for each in found if each[0].docid in wanted), judged)]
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


def _candidates(found: Iterable[Found], judged: RankingList) -> Iterator[Candidate]:
    """Made as they are asked for, since a training list takes few of what BM25 finds."""
    labels = {each.docid: each.label for each in judged.candidates}
    for each, score in found:
        yield replace(each, score=round(score, 4), label=labels.get(each.docid))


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
