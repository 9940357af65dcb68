"""TREC's topics, as SGML with tags that never close, or as XML."""

import html
import re
from collections.abc import Iterator
from itertools import islice

from lightning_rerank.data.files.columns import Report
from lightning_rerank.data.files.grids import Row
from lightning_rerank.data.files.records import open_records
from lightning_rerank.data.files.workbooks import is_workbook
from lightning_rerank.data.lines import read_lines
from lightning_rerank.errors import InputError

_TOPIC = re.compile(r"<\s*top(?:ic)?(\s[^<>]*)?>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""([\w-]+)\s*=\s*["']?([^"'\s]*)""")
_FIELD = re.compile(
    r"<\s*([a-z][\w-]*)(?:\s[^<>]*)?>((?:[^<]+|<(?!\s*/?\s*[a-z][\w-]*(?:\s[^<>]*)?/?>))*+)",
    re.IGNORECASE,
)
_HIDDEN = re.compile(r"<!--.*?-->|<!\[CDATA\[(.*?)]]>", re.DOTALL)
_EMPHASIS = re.compile(r"</?(b|i|u|em|strong|sub|sup|code)>", re.IGNORECASE)
_CLOSED_QUERY = re.compile(r"<(title|query|question)>(.*?)</\1>", re.IGNORECASE | re.DOTALL)
_ELEMENT = re.compile(r"<(\w+)[^<>]*>(.*?)</\1>", re.DOTALL)
_NAMES = {
    "qid": ("num", "number", "qid", "id", "identifier"),
    "query": ("title", "query", "en-title", "question", "topic"),
}


class Topics(dict[str, str]):
    """TREC writes `051` in its topics, and `51` in its qrels and runs."""

    def __missing__(self, qid: str) -> str:
        if (own := self._padded(qid)) is None:
            raise KeyError(qid)
        return self[own]

    def __contains__(self, qid: object) -> bool:
        return super().__contains__(qid) or self._padded(str(qid)) is not None

    def _padded(self, qid: str) -> str | None:
        return next((own for own in self if own.lstrip("0") == qid.lstrip("0")), None)


def is_markup(path: str) -> bool:
    if open_records(path, "train") or is_workbook(path):
        return False
    head = [line for _, line in islice(read_lines(path), 50)]
    starts = (line for line in head if line.startswith("<"))
    return any(_TOPIC.match(line) or (line is head[0] and _TOPIC.search(line)) for line in starts)


def topic_rows(path: str, report: Report) -> Iterator[Row]:
    text = "\n".join(line for _, line in read_lines(path))
    _, *pieces = _TOPIC.split(_HIDDEN.sub(lambda match: html.escape(match[1] or ""), text))
    topics = zip(pieces[::2], pieces[1::2], strict=True)
    for number, (attributes, body) in enumerate(topics, start=1):
        body = _CLOSED_QUERY.sub(_without_tags, _EMPHASIS.sub("", f"<topic>{body}"))
        pairs = _ATTRIBUTE.findall(attributes or "") + _FIELD.findall(body)
        fields = {name.lower(): value for name, value in reversed(pairs) if value.strip()}
        origin, row = f"{path}, topic {number}", {}
        for role, names in _NAMES.items():
            name = next((name for name in names if name in fields), "")
            if not (value := _plain(fields.get(name, ""))):
                raise InputError(f"{origin}: expected its {role} in <{names[0]}> or <{names[1]}>")
            row[role] = value.split()[0] if role == "qid" else value
            report.add({role: [name]}, reversed(fields))
        yield origin, row


def _without_tags(query: re.Match[str]) -> str:
    """A query that is closed runs to its end, whatever is in it, such as `vector<int>`."""
    return f"<{query[1]}>" + _ELEMENT.sub(r"\2", query[2]).replace("<", "&lt;") + "</end>"


def _plain(value: str) -> str:
    # Only with its semicolon is `&copy` an entity.
    value = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), " ".join(value.split()))
    return re.sub(r"^(Number|Topic) ?: ?", "", value, flags=re.IGNORECASE)
