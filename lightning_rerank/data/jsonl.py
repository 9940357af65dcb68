"""Lists from JSON Lines, in our own format or in rank_llm's request format."""

import json
from itertools import islice
from math import isfinite
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from lightning_rerank.data.lines import locate, read_lines
from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.errors import InputError

# Where rank_llm looks for a passage inside `doc`, in its order of preference.
_DOC_TEXT_KEYS = ("text", "segment", "contents", "content", "body", "passage")


class _CandidateRecord(Struct):
    docid: str | int | None = None
    text: str | None = None
    title: str | None = None
    label: float | bool | None = None
    score: float | None = None
    teacher_score: float | None = None
    doc: Any = None  # rank_llm's; untyped because our own format ignores the key.


class _QueryRecord(Struct):
    text: str
    qid: str | int | None = None


class _ListRecord(Struct):
    """A line of either format: rank_llm nests the query's text and qid in an object."""

    query: str | _QueryRecord
    candidates: list[_CandidateRecord]
    qid: str | int | None = None
    instruction: str | None = None
    segment: str | int | None = None


_DECODER = msgspec.json.Decoder(_ListRecord, strict=False)  # Not strict: "2" reads as 2.


def read_lists(path: str | Path, limit: int | None = None) -> list[RankingList]:
    """Read a file's lists, or only the first `limit` of them.

    Missing ids count from 1: `auto-q3` is the file's third list, and `auto-d2` a list's second
    candidate. Numbers may be quoted, and a label of true or false is 1 or 0.
    """
    if limit is not None and limit < 1:
        raise InputError(f"limit must be at least 1, not {limit}")
    lists: dict[str, RankingList] = {}
    for number, line in islice(read_lines(path), limit):
        origin = locate(path, number)
        try:
            ranking = _to_list(_decode(line), f"auto-q{len(lists) + 1}", origin)
        except (InputError, msgspec.ValidationError) as error:
            raise InputError(f"{origin}: {error}") from None
        if (first := lists.setdefault(ranking.qid, ranking)) is not ranking:
            raise InputError(f"{origin}: duplicate qid {ranking.qid!r}, first in {first.origin}")
    return list(lists.values())


def _decode(line: str) -> _ListRecord:
    if line.startswith("[") or line == "{":
        raise InputError("a JSON array or indented JSON; write JSON Lines, one object on each line")
    try:
        return _DECODER.decode(line)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        return _decode_python_json(line)


def _decode_python_json(line: str) -> _ListRecord:
    """Read the bare NaN and Infinity that `json.dumps` writes, so that a message can name them."""
    try:
        fields = json.loads(line)
        msgspec.json.encode(fields)  # `json` lets through lone surrogates, which break tokenizers.
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON at column {error.colno} ({error.msg})") from None
    except UnicodeEncodeError as error:
        raise InputError(f"{error.object[error.start]!a} is half of a Unicode character") from None
    return msgspec.convert(fields, _ListRecord, strict=False)


def _to_list(record: _ListRecord, default_qid: str, origin: str) -> RankingList:
    query = _QueryRecord(record.query) if isinstance(record.query, str) else record.query
    if not query.text.strip():
        raise InputError("query is blank")
    candidates = tuple(_to_candidate(entry, index) for index, entry in enumerate(record.candidates))
    _check_together(candidates)
    return RankingList(
        qid=_name(query.qid, _name(record.qid, default_qid)),
        query=query.text,
        candidates=candidates,
        instruction=record.instruction or "",
        segment=_name(record.segment, ""),
        origin=origin,
    )


def _to_candidate(record: _CandidateRecord, index: int) -> Candidate:
    for key in ("label", "score", "teacher_score"):
        if (value := getattr(record, key)) is not None and not isfinite(value):
            raise InputError(f"candidates[{index}].{key} is {json.dumps(value)}")
    text, title = record.text, record.title
    if text is None and isinstance(doc := record.doc, dict):
        text = next((doc[key] for key in _DOC_TEXT_KEYS if doc.get(key) is not None), None)
        title = doc.get("title") or title
        if not isinstance(text, str):
            keys = ", ".join(_DOC_TEXT_KEYS)
            raise InputError(f"candidates[{index}].doc needs a string under one of: {keys}")
        if not isinstance(title, str | None):
            raise InputError(f"candidates[{index}].doc.title is not a string")
    if text is None:
        raise InputError(f"candidates[{index}].text is missing")
    return Candidate(
        docid=_name(record.docid, f"auto-d{index + 1}"),
        text=text,
        title=title or "",
        label=None if record.label is None else float(record.label),
        score=record.score,
        teacher_score=record.teacher_score,
    )


def _check_together(candidates: tuple[Candidate, ...]) -> None:
    """The rules that hold between the candidates of one list."""
    has_teacher = any(candidate.teacher_score is not None for candidate in candidates)
    docids = set()
    for index, candidate in enumerate(candidates):
        if candidate.docid in docids:
            raise InputError(f"duplicate docid {candidate.docid!r} at candidates[{index}]")
        docids.add(candidate.docid)
        # Unlike a label, a teacher's score has no natural zero to fall back on.
        if has_teacher and candidate.teacher_score is None:
            raise InputError(f"candidates[{index}].teacher_score is missing; give all or none")


def _name(value: str | int | None, default: str) -> str:
    return default if value is None else str(value)
