"""The record that every reader produces and every scorer consumes."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Self
from unicodedata import normalize

from msgspec import Struct, msgpack
from msgspec.structs import replace

from lightning_rerank.data.words import wording


class Candidate(Struct, frozen=True):
    """A passage to rank. `score` is the first stage's, and a `label` of None means unjudged."""

    docid: str
    text: str
    title: str = ""
    label: float | None = None
    score: float | None = None
    teacher_score: float | None = None

    @property
    def passage(self) -> str:
        """What the model reads."""
        return f"{self.title}: {self.text}" if self.title else self.text

    @property
    def tiebreak(self) -> tuple[bytes, str]:
        """An arbitrary but stable sort key that owes nothing to the input position."""
        return blake2b(self.passage.encode(errors="replace"), digest_size=8).digest(), self.docid


class RankingList(Struct, frozen=True):
    """A query and its candidates in input order. `origin` says where it was read, for messages."""

    qid: str
    query: str
    candidates: tuple[Candidate, ...]
    instruction: str = ""
    segment: str = ""
    origin: str = ""

    def __len__(self) -> int:
        return len(self.candidates)

    def take(self, indices: Iterable[int]) -> Self:
        """The same query with the candidates at `indices`, in that order."""
        return replace(self, candidates=tuple(self.candidates[index] for index in indices))

    def top(self, depth: int) -> Self:
        return replace(self, candidates=self.candidates[:depth])

    @property
    def labels(self) -> list[float]:
        """Training targets: unjudged is 0, and teacher scores stand in where nothing is judged."""
        for each in self.candidates:
            if each.label is not None:
                return [candidate.label or 0.0 for candidate in self.candidates]
        return [candidate.teacher_score or 0.0 for candidate in self.candidates]


def query_key(query: str) -> int:
    """Equal for queries of one `wording`. Tuned models store it, so a change needs a fallback."""
    return hashed(wording(query))


def former_query_key(query: str) -> int:
    """What older models and runs rest on. It knows only the spacing and punctuation of English."""
    return hashed(" ".join(normalize("NFKC", query).casefold().split()).rstrip(" ?.!"))


def hashed(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


def fingerprint(lists: Iterable[RankingList]) -> str:
    """Changes with the lists' content and order, but not with where they were read."""
    digest = blake2b(digest_size=16)
    for ranking in lists:
        digest.update(msgpack.encode(replace(ranking, origin="")))
    return digest.hexdigest()


Qrels = dict[str, dict[str, float]]
"""Labels by qid, then by docid."""

Run = dict[str, dict[str, float]]
"""Scores by qid, then by docid."""
