"""Columns and keys that took no role. Some must not be passed over without the user's word."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from lightning_rerank.data.files.columns import Chosen, Report, key, words
from lightning_rerank.data.readers.options import ReadOptions
from lightning_rerank.data.readers.parts import Part
from lightning_rerank.errors import InputError

Trial = Callable[[Chosen], Iterator[tuple[str, Part]]]
"""Starts a table again, with these columns chosen."""

_SAMPLE = 1000  # Parts.
_CLICKS = {"click", "clicks", "clicked", "isclick", "isclicked", "clickthrough", "ctr", "点击"}
_VISITS = {"session", "sessionid", "impression", "impressionid"}
_NEGATIVES = {"neg", "negs", "negative", "negatives", "distractor", "distractors", "rejected"} | {
    *("wrong", "incorrect", "irrelevant", "bad", "负例", "负样本"),
}
_LABELS = {"label", "labels", "relevance", "relevant", "relevancy", "rel", "grade", "grades"} | {
    *("rating", "ratings", "stars", "judgement", "judgment", "score", "scores"),
}
_PASSAGES = {"passage", "text", "content", "context", "body", "document", "doc", "answer"} | {
    *("sentence", "paragraph", "abstract", "description", "title", "positive", "response", "ctx"),
}
_ABOUT = {"id", "ids", "idx", "index", "url", "type", "source", "count", "num", "length", "rank"}
_JUDGING = ("label", "rating", "gain", "teacher_score", "positive", "positive_id")


def refuse_unread(report: Report, options: ReadOptions) -> None:
    """Refuses what would be wrong, and not just poorer, without the fields that took no role."""
    roles, unread = report.roles, _doubtful(report, options)
    judging = [name for role in _JUDGING for name in roles.get(role, ())]
    is_judged = judging or options.qrels
    is_table = "candidates" not in roles
    beside_labels = unread + roles.get("rank", []) if judging and is_table else []
    may_judge = unread if not is_judged or _has_only_answers(report) else []
    _refuse_clicks(report.path, judging + may_judge, beside_labels)
    role = "negative_id" if "positive_id" in roles and "positive" not in roles else "negative"
    is_bare_table = is_table and "passage" in roles and not is_judged
    names = [name for name in unread if _may_hold(name, _NEGATIVES, _LABELS) and "." not in name]
    if names and (_has_sides(report) or is_bare_table) and role not in options.columns:
        raise _needs_a_role(report, options, names, role, [*roles.get(role, []), *names])
    is_ranked = "hits" in roles.get("candidates", ()) and not is_judged
    if is_ranked or _has_only_answers(report):  # Labels are then made up, and not just missing.
        for name in unread:
            if _may_hold(name, _LABELS) and name.startswith("hits.") == is_ranked:
                raise _needs_a_role(report, options, [name], "label", [name.removeprefix("hits.")])


def refuse_unread_labels(read: Trial, report: Report, options: ReadOptions) -> None:
    """Whatever its name, a column of 0 and 1 may say which of the answers are none."""
    for name in _doubtful(report, options) if _has_only_answers(report) else ():
        parts = islice(read({"label": name}), _SAMPLE)
        try:
            labels = {c.label for _, part in parts for c in part.ranking.candidates}
        except InputError:
            continue
        if labels - {None} == {0, 1} and not _ABOUT & set(words(name)):
            raise _needs_a_role(report, options, [name], "label", [name])


def other_docid(read: Trial, report: Report) -> str | None:
    """What tells a list's passages apart, if the usual column names their page."""
    if not (report.unread and report.roles.keys() >= {"docid", "passage"}) or _are_distinct(read):
        return None
    page, passage = report.roles["docid"][0], report.roles["passage"][0]
    ids = [name for name in report.unread if key(name).endswith("id")]
    ids = [name for name in ids if key(name) == f"{key(passage)}id"] or ids
    # Passages are often numbered afresh on each page.
    for names in (ids, [f"{page}+{name}" for name in ids or report.unread]):
        fitting = [name for name in names if _are_distinct(read, docid=name)]
        if ids and len(fitting) == 1:
            return fitting[0]
        if fitting:
            raise InputError(
                f"{report.path}: {page!r} is the same for several passages, which may be told "
                f"apart by {' or '.join(fitting)}. Choose, as in data.columns.docid={fitting[0]}"
            )
    return None


def warn_of_unread(report: Report, options: ReadOptions) -> None:
    telling = _NEGATIVES | _LABELS | _PASSAGES | {f"{word}s" for word in _PASSAGES}
    telling |= {"pos"} if _has_sides(report) else set()  # Beside a passage, it is a position.
    # With no negatives, any field could be where they are.
    names = [
        name
        for name in _doubtful(report, options)
        if _may_hold(name, set(words(name)) if _has_only_answers(report) else telling)
    ]
    if names:
        report.warn(
            f"{report.path}: {', '.join(map(repr, names[:12]))} may hold passages or labels, but "
            "took no role. To give one, set data.columns.ROLE=NAME, or --column in prepare. The "
            "role `ignore` ends this warning."
        )


def _refuse_clicks(path: str, labels: list[str], beside: list[str]) -> None:
    signs = [name for name in labels if _CLICKS & set(words(name))]
    way_out = "Turn them into one grade for each query and passage, under the name `label`"
    if not signs and any({"position", "rank"} & set(words(name)) for name in beside):
        signs = [name for name in beside if _VISITS & set(words(name))]
        way_out = f"If these are judgements, set data.columns.ignore={'+'.join(signs)}"
    if signs:
        raise InputError(
            f"{path} is a click log, by its {signs[0]!r}. Clicks are no judgements, as people "
            f"click on what is shown first. {way_out}"
        )


def _needs_a_role(
    report: Report, options: ReadOptions, names: list[str], role: str, all_names: list[str]
) -> InputError:
    ignored = filter(None, [options.columns.get("ignore"), *names])
    return InputError(
        f"{report.path}: {', '.join(map(repr, names))} may hold {role.removesuffix('_id')}s. If "
        f"so, set data.columns.{role}={'+'.join(all_names)}, and if not, "
        f"data.columns.ignore={'+'.join(ignored)}"
    )


def _doubtful(report: Report, options: ReadOptions) -> list[str]:
    return [name for name in report.unread if key(name) not in options.ignored]


def _has_sides(report: Report) -> bool:
    return bool(report.roles.keys() & {"positive", "positive_id"})


def _has_only_answers(report: Report) -> bool:
    others = {"negative", "negative_id", "passage", "candidates"}
    return _has_sides(report) and others.isdisjoint(report.roles)


def _may_hold(name: str, telling: set[str], unless: Iterable[str] = ()) -> bool:
    found = set(words(name.rpartition(".")[2] or name))
    return bool(found & telling) and found.isdisjoint([*_ABOUT, *unless])


def _are_distinct(read: Trial, **columns: str) -> bool:
    texts: dict[tuple[str, str], int] = {}
    return all(
        texts.setdefault((query, each.docid), hash(each.text)) == hash(each.text)
        for query, part in islice(read(columns), _SAMPLE)
        for each in part.ranking.candidates
    )
