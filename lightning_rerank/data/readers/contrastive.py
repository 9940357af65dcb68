"""A query with its positives and negatives, as BGE and Tevatron train on them."""

from collections import Counter

from msgspec import Struct

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.readers.candidates import contrasted, in_neutral_order, name
from lightning_rerank.data.readers.requests import ListRecord
from lightning_rerank.errors import InputError


class Bge(ListRecord):
    query: str
    pos: list[str] | str
    neg: list[str] | str | None = None
    pos_scores: list[float] | None = None
    neg_scores: list[float] | None = None
    prompt: str | None = None

    def to_list(self, notes: Counter[str]) -> RankingList:
        if self.prompt:
            notes["lists have a `prompt`, which is written for BGE's models and is not used"] += 1
        positives = _scored("pos", self.pos, self.pos_scores, label=1.0)
        negatives = _scored("neg", self.neg or [], self.neg_scores, label=0.0)
        if positives and negatives and bool(self.pos_scores) != bool(self.neg_scores):
            raise InputError("give both pos_scores and neg_scores, or neither")
        return self._list(self.query, contrasted(positives + negatives, notes))


def _scored(
    key: str, texts: list[str] | str, scores: list[float] | None, label: float
) -> list[Candidate]:
    texts = [texts] if isinstance(texts, str) else texts
    if scores and len(scores) != len(texts):
        raise InputError(f"{key} has {len(texts)} passages, but {key}_scores has {len(scores)}")
    return [
        Candidate("", text, label=label, teacher_score=scores[index] if scores else None)
        for index, text in enumerate(texts)
    ]


class _Passage(Struct):
    text: str
    docid: str | int | None = None
    title: str | None = None
    score: float | None = None


class Tevatron(ListRecord):
    query: str
    positive_passages: list[_Passage]
    negative_passages: list[_Passage] | None = None
    query_id: str | int | None = None

    def to_list(self, notes: Counter[str]) -> RankingList:
        candidates: dict[object, Candidate] = {}
        for label, passages in ((1.0, self.positive_passages), (0.0, self.negative_passages)):
            for each in passages or []:
                new = Candidate(name(each.docid), each.text, each.title or "", label, each.score)
                # Negatives are mined by several retrievers, which find some passages twice.
                if candidates.setdefault((new.docid, new.text), new) is not new:
                    notes[
                        "passages repeat in their list, and count once (as positive if ever)"
                    ] += 1
        return self._list(self.query, in_neutral_order(candidates.values()), self.query_id)
