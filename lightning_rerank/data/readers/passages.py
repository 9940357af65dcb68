"""The candidates in one row: a passage or several, or positives with their negatives."""

from typing import Any

from msgspec.structs import replace

from lightning_rerank.data.lists import Candidate
from lightning_rerank.errors import InputError

Values = dict[str, Any]

# The field of a candidate that each role fills.
_OF_PASSAGES = {role: role for role in ("docid", "title", "label", "score", "teacher_score")} | {
    "rating": "label",
    "gain": "label",
}
_OF_SIDES = {
    side: {f"{side}_id": "docid", f"{side}_title": "title", f"{side}_score": "teacher_score"}
    for side in ("positive", "negative")
}
_ABOUT_SIDES = {"teacher_score", *_OF_SIDES["positive"], *_OF_SIDES["negative"]}


def has_sides(row: Values) -> bool:
    return "passage" not in row and ("positive" in row or "positive_id" in row)


def is_whole(row: Values) -> bool:
    """Whether it is a list of its own, which no other row adds to."""
    passages = row.get("passage", row.get("positive", row.get("docid")))
    return type(passages) is list or (type(passages) is dict and is_whole(passages))


def lacks_texts(row: Values) -> bool:
    return "passage" not in row and "positive" not in row


def candidates_at(origin: str, row: Values) -> list[Candidate]:
    try:
        return _candidates(row)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None


def _candidates(row: Values) -> list[Candidate]:
    get = row.get
    text, docid = get("passage", ""), get("docid", "")
    if not text and has_sides(row):
        return _sides(row)
    if type(docid) is tuple:
        docid = "-".join(docid)
    label = row["label"] if "label" in row else get("rating", get("gain"))
    fields = docid, text, get("title", ""), label, get("score"), get("teacher_score")
    if type(text) is str and list not in map(type, fields) and "positive" not in row:
        return [Candidate(*fields)]
    candidates = _filled(_texts(row, "passage", "docid", None), row, _OF_PASSAGES)
    if "positive" in row:
        answers = {each.text: each for each in _texts(row, "positive", "", 1.0)}
        listed = {each.text for each in candidates}
        candidates = [replace(each, label=float(each.text in answers)) for each in candidates]
        candidates += [each for text, each in answers.items() if text not in listed]
    return candidates


def _sides(row: Values) -> list[Candidate]:
    positives = _texts(row, "positive", "positive_id", 1.0)
    negatives = _texts(row, "negative", "negative_id", 0.0)
    if _ABOUT_SIDES.isdisjoint(row):
        candidates = positives + negatives
    else:
        scored = [row.get(f"{side}_score") not in (None, []) for side in _OF_SIDES]
        if positives and negatives and scored[0] != scored[1]:
            raise InputError("give both pos_scores and neg_scores, or neither")
        candidates = _filled(positives, row, _OF_SIDES["positive"])
        candidates += _filled(negatives, row, _OF_SIDES["negative"])
        candidates = _filled(candidates, row, {"teacher_score": "teacher_score"})
    if type(row.get("positive")) is list and type(row.get("negative", [])) is list:
        return candidates
    # An empty cell is no passage: rows with fewer negatives than others end in them.
    return [each for each in candidates if each.text or each.docid]


def _texts(row: Values, role: str, id_role: str, label: float | None) -> list[Candidate]:
    if role not in row:
        return [Candidate("", "", "", label) for _ in _each(row.get(id_role, ()))]
    if type(value := row[role]) is str:
        return [Candidate("", value, "", label)]
    candidates = []
    for item in _each(value):
        if type(item) is str:
            candidates.append(Candidate("", item, "", label))
        else:
            found = _candidates(item)
            candidates += found if label is None else [replace(c, label=label) for c in found]
    return candidates


def _filled(candidates: list[Candidate], row: Values, fields: dict[str, str]) -> list[Candidate]:
    for role, field in fields.items():
        if (value := row.get(role)) is None or value == [] or not candidates:
            continue
        is_shared = field == "title" and type(value) is str
        values = [value] * len(candidates) if is_shared else _each(value)
        if len(values) != len(candidates):
            raise InputError(f"{role} has {len(values)} values for {len(candidates)} passages")
        candidates = [replace(c, **{field: v}) for c, v in zip(candidates, values, strict=True)]
    return candidates


def _each(value: Any) -> list[Any]:
    if type(value) is tuple:
        return [item for column in value for item in _each(column)]
    return value if type(value) is list else [value]
