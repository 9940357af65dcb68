"""A query with its positives and negatives, as Tevatron and ms-swift train on them."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.readers.candidates import contrasted, in_neutral_order, name
from lightning_rerank.data.readers.conversations import Message, said_by
from lightning_rerank.data.readers.requests import ListRecord, entry_roles
from lightning_rerank.errors import InputError


class _Passage(Struct):
    text: str
    docid: str | int | None = None
    title: str | None = None
    score: float | None = None


class Tevatron(ListRecord):
    nested = ("positive_passages", "negative_passages")
    roles = (
        ListRecord.roles
        | {"qid": ["qid", "query_id"], "positive": [nested[0]], "negative": [nested[1]]}
        | entry_roles(*nested, passage=["text"], docid=["docid"], title=["title"], score=["score"])
    )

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


class Swift(ListRecord):
    """The query is a conversation, and so is each passage. A system message is the instruction."""

    roles = ListRecord.roles | {
        "query": ["messages"],
        "positive": ["positive_messages"],
        "negative": ["negative_messages", "rejected_response"],
    }

    messages: list[Message]
    positive_messages: list[list[Message] | Message] | None = None
    negative_messages: list[list[Message] | Message] | None = None
    rejected_response: list[str] | str | None = None

    def to_list(self, notes: Counter[str]) -> RankingList:
        if len(queries := said_by(self.messages, "user")) != 1:
            raise InputError(f"messages needs one user's message, the query, not {len(queries)}")
        instructions = said_by(self.messages, "system")
        rejected = self.rejected_response or []
        sides = {
            1.0: said_by(self.messages, "assistant"),
            0.0: [rejected] if isinstance(rejected, str) else rejected,
        }
        for label, passages in ((1.0, self.positive_messages), (0.0, self.negative_messages)):
            for passage in passages or []:
                messages = passage if isinstance(passage, list) else [passage]
                instructions += said_by(messages, "system")
                parts = (each.text for each in messages if each.speaker != "system")
                sides[label].append("\n".join(parts))
        if len(set(instructions)) > 1:
            notes["lists have several system messages, of which the last is the instruction"] += 1
        candidates = [Candidate("", t, label=label) for label, side in sides.items() for t in side]
        ranking = self._list(queries[0], contrasted(candidates, notes))
        return replace(ranking, instruction=ranking.instruction or "".join(instructions[-1:]))
