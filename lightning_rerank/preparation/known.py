"""What is known of a query's passages before any search: its answers, their copies, and itself."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.self_matches import is_self_match
from lightning_rerank.data.words import wording
from lightning_rerank.preparation.corpus import Corpus
from lightning_rerank.preparation.matching import is_answer


class Known:
    """`lists` hold each query's judged passages, under the corpus's ids."""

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
