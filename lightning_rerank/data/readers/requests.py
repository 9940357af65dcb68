"""A query with its first stage's candidates: our format, rank_llm's requests and RankGPT's hits."""

from collections import Counter
from typing import Any, ClassVar

from msgspec import Struct, field
from msgspec.structs import replace

from lightning_rerank.data.files.columns import Columns
from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.readers.candidates import in_neutral_order, name
from lightning_rerank.errors import InputError

# Where rank_llm looks for a passage inside `doc`, in its order of preference.
_DOC_TEXT_KEYS = ("text", "segment", "contents", "content", "body", "passage")


def entry_roles(*keys: str, **names: list[str]) -> Columns:
    """The roles of the fields of the objects under `keys`."""
    return {role: [f"{key}.{n}" for key in keys for n in each] for role, each in names.items()}


_LIST_ROLES = {role: [role] for role in ("qid", "query", "instruction", "segment")}
_ENTRY_NAMES = {role: [role] for role in ("docid", "title", "label", "score", "teacher_score")}


class ListRecord(Struct, kw_only=True):
    """One item of a format that holds a whole list in each."""

    roles: ClassVar[Columns] = _LIST_ROLES
    """The keys that it reads, to tell the user."""
    nested: ClassVar[tuple[str, ...]] = ()
    """The keys whose objects are candidates."""

    qid: str | int | None = None
    instruction: str | None = None
    segment: str | int | None = None

    def to_list(self, notes: Counter[str]) -> RankingList:
        """`notes` counts what the user should hear of."""
        raise NotImplementedError

    def _list(
        self, query: str, candidates: tuple[Candidate, ...], qid: str | int | None = None
    ) -> RankingList:
        qid = name(qid, name(self.qid))
        return RankingList(qid, query, candidates, self.instruction or "", name(self.segment))


class _Entry(Struct):
    place: ClassVar[str] = "candidates[{}].text"

    docid: str | int | None = None
    text: str | None = None
    title: str | None = None
    label: float | bool | None = None
    score: float | None = None
    teacher_score: float | None = None
    doc: Any = None  # rank_llm's; untyped because our own format ignores the key.

    def to_candidate(self, index: int) -> Candidate:
        text, title = self.text, self.title
        if text is None and isinstance(doc := self.doc, dict):
            text = next((doc[key] for key in _DOC_TEXT_KEYS if doc.get(key) is not None), None)
            title = doc.get("title") or title
            if not isinstance(text, str):
                keys = ", ".join(_DOC_TEXT_KEYS)
                raise InputError(f"candidates[{index}].doc needs a string under one of: {keys}")
            if not isinstance(title, str | None):
                raise InputError(f"candidates[{index}].doc.title is not a string")
        if text is None:
            raise InputError(f"{self.place.format(index)} is missing; see data.columns.passage")
        docid = f"auto-d{index + 1}" if self.docid is None else str(self.docid)
        label = None if self.label is None else float(self.label)
        return Candidate(docid, text, title or "", label, self.score, self.teacher_score)


class _Query(Struct):
    text: str
    qid: str | int | None = None


class Request(ListRecord):
    """Our format, or rank_llm's, which nests the query's text and qid in an object."""

    nested = ("candidates",)
    roles = (
        _LIST_ROLES
        | {"candidates": [*nested]}
        | entry_roles(*nested, passage=["text", "doc"], **_ENTRY_NAMES)
    )

    query: str | _Query
    candidates: list[_Entry]

    def to_list(self, notes: Counter[str]) -> RankingList:
        query = _Query(self.query) if isinstance(self.query, str) else self.query
        candidates = [entry.to_candidate(index) for index, entry in enumerate(self.candidates)]
        return self._list(query.text, tuple(candidates), query.qid)


class PlainRequest(ListRecord):
    """A `Request` whose candidates need no mending, so that msgspec makes them, which is faster."""

    query: str
    candidates: tuple[Candidate, ...]

    def to_list(self, notes: Counter[str]) -> RankingList:
        return self._list(self.query, self.candidates)


class _Hit(_Entry):
    place = "hits[{}].content"

    text: str | None = field(default=None, name="content")
    qid: str | int | None = None


class Hits(ListRecord):
    """RankGPT's, and RAG-Retrieval's, which have labels."""

    nested = ("hits",)
    roles = (
        _LIST_ROLES
        | {"candidates": [*nested], "qid": ["qid", "hits.qid"]}
        | entry_roles(*nested, passage=["content"], **_ENTRY_NAMES)
    )

    query: str
    hits: list[_Hit]

    def to_list(self, notes: Counter[str]) -> RankingList:
        candidates = tuple(hit.to_candidate(index) for index, hit in enumerate(self.hits))
        return self._list(self.query, candidates, self.hits[0].qid if self.hits else None)


class RankedHits(Hits):
    """Hits to learn from. RankGPT saves its ranking as their order, and leaves no other mark."""

    def to_list(self, notes: Counter[str]) -> RankingList:
        ranking = super().to_list(notes)
        if any(c.label is not None or c.teacher_score is not None for c in ranking.candidates):
            return ranking
        notes["lists have no labels, so the order of their hits is taken for the teacher's"] += 1
        taught = (
            replace(each, teacher_score=float(len(ranking) - place))
            for place, each in enumerate(ranking.candidates)
        )
        return replace(ranking, candidates=in_neutral_order(taught))
