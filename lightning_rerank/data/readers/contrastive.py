"""Training files of other tools: positives and negatives, and conversations."""

import re
from collections import Counter
from string import ascii_uppercase

from msgspec import Struct, field
from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.readers.candidates import contrasted, in_neutral_order, name, numbered
from lightning_rerank.data.readers.requests import ListRecord, entry_roles
from lightning_rerank.errors import InputError

_PASSAGE_START = re.compile(r"^\[(\d+|[A-Z])\] ?", re.MULTILINE)
# The templates put a full stop after the query.
_QUERY = re.compile(r"^(?:search query|search|query): *(.*?)\.?\s*$", re.MULTILINE | re.IGNORECASE)
_IDENTIFIER = re.compile(r"\[\s*(\d+|[A-Z])\s*\]")


class Message(Struct):
    """With the keys of chat templates, or with ShareGPT's."""

    role: str = ""
    content: str = ""
    sender: str = field(default="", name="from")
    value: str = ""

    @property
    def speaker(self) -> str:
        return (self.role or self.sender).strip().lower()

    @property
    def text(self) -> str:
        return self.content or self.value


class Conversation(ListRecord):
    roles = ListRecord.roles | {
        role: ["messages", "conversations"] for role in ("query", "passage", "teacher_score")
    }

    messages: list[Message] | None = None
    conversations: list[Message] | None = None

    def to_list(self, notes: Counter[str]) -> RankingList:
        messages = self.messages or self.conversations or []
        prompts, answers = said_by(messages, "user", "human"), said_by(messages, "assistant", "gpt")
        if not prompts or not answers:
            raise InputError("a conversation needs a user's prompt and an assistant's ranking")
        query, passages = _take_apart("\n".join(prompts))
        order = _order(answers[-1], passages)
        if len(order) < len(passages):
            notes["rankings leave out passages, which tie for the last place"] += 1
        scores = {each: float(len(passages) - place) for place, each in enumerate(order)}
        candidates = (
            Candidate("", text, teacher_score=scores.get(identifier, 0.0))
            for identifier, text in passages.items()
        )
        return self._list(query, numbered(candidates))


def said_by(messages: list[Message], *roles: str) -> list[str]:
    return [each.text for each in messages if each.speaker in roles]


def _take_apart(prompt: str) -> tuple[str, dict[str, str]]:
    """The query, and the passages by identifier."""
    starts: list[re.Match[str]] = []
    for match in _PASSAGE_START.finditer(prompt):
        # A line inside a passage may start with a footnote's number.
        uses_letters = (starts[0] if starts else match)[1].isalpha()
        count = len(starts)
        if match[1] == (ascii_uppercase[count : count + 1] if uses_letters else str(count + 1)):
            starts.append(match)
    if not starts:
        raise InputError("the prompt has no passages: no line starts with [1] or [A]")
    if not (queries := list(_QUERY.finditer(prompt, starts[-1].end()))):
        raise InputError("the prompt has no line `Search Query: ...` below its passages")
    ends = [*(match.start() for match in starts[1:]), queries[-1].start()]
    spans = zip(starts, ends, strict=True)
    return queries[-1][1], {start[1]: prompt[start.end() : end].strip() for start, end in spans}


def _order(answer: str, passages: dict[str, str]) -> list[str]:
    answer = answer.rpartition("</think>")[2].strip()
    pieces = _IDENTIFIER.split(answer)
    order, between = pieces[1::2], pieces[2:-1:2]
    # Prose mentions passages in any order, and `=` or `<` means another one.
    if not order or any(each.strip() not in (">", ",", "") for each in between):
        raise InputError(f"the answer {answer[:40]!r} is not a ranking such as [2] > [1]")
    for identifier, count in Counter(order).items():
        if identifier not in passages:
            raise InputError(f"the answer ranks [{identifier}], which is not in the prompt")
        if count > 1:
            raise InputError(f"the answer ranks [{identifier}] more than once")
    return order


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
