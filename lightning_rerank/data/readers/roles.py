"""The roles that a list's columns or keys can take, and which of them go together."""

from lightning_rerank.data.files.columns import (
    DOCID,
    LABEL,
    PASSAGE,
    QID,
    QUERY,
    Chosen,
    Columns,
    Schema,
    key,
)
from lightning_rerank.data.files.headers import list_layouts
from lightning_rerank.errors import InputError

_POSITIVE = "(positive|pos)"
_NEGATIVE = "(hard|easy|random|bm25)?(negative|neg)"
_TEXT = "(passage|text|doc|document|ctx|context|para|answer)"
_RATING = ("rating", "ratings", "stars", "star", "star_rating")
_LABEL = (*LABEL, "labels", "is_selected", "judgement", "judgment")
_DOCUMENTS = ("docs", "documents", "passages", "texts", "candidates", "ctxs")
_JUDGING = ("gain", "rating", "label")
_OF_PASSAGES = ("passage", "docid", "title", "score", "rank", *_JUDGING)
_OF_SIDES = [
    f"{side}{what}" for side in ("positive", "negative") for what in ("", "_id", "_title", "_score")
]

ENTRY = Schema(
    {
        "passage": PASSAGE,
        "docid": (*DOCID, "id"),
        "label": _LABEL,
        **{role: (role,) for role in ("title", "score", "teacher_score")},
    },
    required=[("passage",)],
)
"""A passage that is an object."""


def _settle(found: Columns, chosen: Chosen) -> Columns:
    _choose_label(found, chosen)
    _choose_shape(found, chosen)
    has_text = bool(found.keys() & {"passage", "positive"})
    if "passage" in found or not (has_text or "positive_id" in found):
        # A list of documents beside a list of positives is judged by them.
        unused = set(_OF_SIDES) - ({"positive"} if _lists_documents(found) else set())
        unused |= {"rank"} if has_text else {"title"}
    else:
        if "title" in found and not found.keys() & {"negative", "positive_title"}:
            found["positive_title"] = found["title"]
        unused = {*_OF_PASSAGES, *(["positive_id", "negative_id"] if has_text else ["negative"])}
        if "negative" in found and _is_named(found, "teacher_score", "teacher_score"):
            unused.add("teacher_score")  # It is one number, and could be either passage's.
    if "rank" in chosen or "score" in chosen:
        unused |= {"rank", "score"} - chosen.keys()
    return {role: names for role, names in found.items() if role not in unused}


def _choose_label(found: Columns, chosen: Chosen) -> None:
    is_beir = _is_named(found, "docid", "corpus_id") and not found.keys() & {"passage", "query"}
    if is_beir and "score" in found and not (found.keys() & _JUDGING or "score" in chosen):
        found["gain"] = found.pop("score")
    roles = [role for role in _JUDGING if role in chosen]
    roles += [role for role in reversed(_JUDGING) if role in found]
    for role in set(roles) - set(roles[:1]):
        del found[role]
    if _is_named(found, "label", *_RATING):
        found["rating"] = found.pop("label")


def _choose_shape(found: Columns, chosen: Chosen) -> None:
    """Either passages with their labels, or positives with their negatives."""
    for role, other in (("passage", "positive"), ("positive", "passage")):
        if role in chosen and other not in chosen:
            found.pop(other, None)
    label = next((found[role][0] for role in _JUDGING if role in found), None)
    passage, positive = (found.get(role, [""])[0] for role in ("passage", "positive"))
    if "negative" in found:
        if passage and not positive and label:
            if "passage" not in chosen:
                raise _two_readings(f"{passage!r} may be judged by {label!r}, or be the positive")
        elif passage:
            found.setdefault("positive", found.pop("passage"))
    elif passage and positive:
        if label or key(positive) == "pos":  # Beside a passage, `pos` is its position.
            del found["positive"]
        elif not _lists_documents(found):
            raise _two_readings(f"the passages may be in {passage!r} or in {positive!r}")
    elif positive:
        # Tools keep the name of this column when they add negatives to it, with their scores.
        has_scores = "teacher_score" in found and key(found["teacher_score"][0]) != "teacherscore"
        if label or has_scores:
            found["passage"] = found.pop("positive")
            found |= {"title": found["positive_title"]} if "positive_title" in found else {}


def _lists_documents(found: Columns) -> bool:
    return _is_named(found, "passage", *_DOCUMENTS)


def _is_named(found: Columns, role: str, *names: str) -> bool:
    return role in found and key(found[role][0]) in map(key, names)


def _two_readings(readings: str) -> InputError:
    return InputError(
        f"{readings}. Say which, with data.columns.passage=NAME or data.columns.positive=NAME"
    )


SCHEMA = Schema(
    {
        "qid": QID,
        "query": QUERY,
        "docid": (*DOCID, "docids", "pids", "passage_ids"),
        "title": ("title", "titles"),
        "passage": (
            *PASSAGE,
            *("atext", "answer", "sentence", "sentence2"),
            *_DOCUMENTS,
            *("para", "response"),
        ),
        "positive": (r"positives?\d*", r"pos\d*", rf"{_POSITIVE}{_TEXT}s?\d*", "para_pos"),
        "negative": (rf"({_NEGATIVE}{_TEXT}?s?\d*|para_neg|rejected_responses?)",),
        "positive_id": (rf"{_POSITIVE}({_TEXT}|p)?ids?\d*",),
        "negative_id": (rf"{_NEGATIVE}\d*({_TEXT}|p)?ids?\d*",),
        "positive_title": (rf"{_POSITIVE}\d*titles?\d*|title_pos",),
        "negative_title": (rf"{_NEGATIVE}\d*titles?\d*|title_neg",),
        "positive_score": (f"{_POSITIVE}_scores",),
        "negative_score": ("(negative|neg)_scores",),
        "label": _LABEL,
        "rating": _RATING,
        "gain": (),
        "teacher_score": ("teacher_score", "teacher_scores", "scores"),
        **{role: (role,) for role in ("score", "rank", "instruction", "segment")},
    },
    required=[("query", "qid"), ("passage", "positive", "docid", "positive_id")],
    layouts=list_layouts,
    repeated=[role for role in _OF_SIDES if not role.endswith("score")],
    settle=_settle,
    entries=ENTRY._replace(entries=ENTRY),
)
ROLES = [*SCHEMA.names, "ignore"]
