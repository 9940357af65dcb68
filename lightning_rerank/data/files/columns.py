"""Which of a table's columns holds what."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from lightning_rerank.errors import InputError

QID = ("qid", "query_id", "question_id", "topic_id")
QUERY = ("query", "question", "qtext", "query_text", "anchor", "sentence1")
# Where a table has both, `docid` is the passage's parent, and `doc` may be an id.
DOCID = ("pid", "passage_id", "docid", "document_id", "corpus_id", "docno")
PASSAGE = ("passage", "text", "passage_text", "contents", "content", "body", "document", "doc")
LABEL = ("label", "relevance", "rel", "grade", "relevant", "is_relevant")


class Schema(NamedTuple):
    names: Mapping[str, Sequence[str]]
    """Each role's usual column names, the preferred first."""
    required: Sequence[Sequence[str]]
    """A table needs all the roles of one of these."""
    unnamed: Callable[[list[list[str]]], Sequence[str] | None]
    """The roles in order, if these first rows are those of a table with no header."""

    def match(self, header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str] | None:
        """The column for each role that has one, or None if this is not the table's header."""
        keys = [_key(name) for name in header]
        found = {role: _key(name) for role, name in chosen.items()}
        if not set(found.values()) <= set(keys):
            return None
        # Naming the column of one layout, such as a positive's, rules the other layouts out.
        layouts = [set(roles) for roles in self.required]
        telling = set.union(*layouts) - set.intersection(*layouts)
        ruled_out = telling if telling & found.keys() else set()
        for role, names in self.names.items():
            free = [key for key in map(_key, names) if key in keys and key not in found.values()]
            if free and role not in found and role not in ruled_out:
                found[role] = free[0]
        if not any(found.keys() >= set(roles) for roles in self.required):
            return None
        for role, key in found.items():
            if keys.count(key) > 1:
                raise InputError(f"two columns are named {header[keys.index(key)]!r} ({role})")
        return {role: header[keys.index(key)] for role, key in found.items()}

    def mismatch(self, header: Sequence[str], chosen: Mapping[str, str]) -> str:
        """Why `match` failed."""
        found = ", ".join(repr(name[:30]) for name in header[:12])
        for role, name in chosen.items():
            if _key(name) not in map(_key, header):
                return f"data.columns.{role} is {name!r}, but the columns are {found}"
        needed = ", or ".join(" and ".join(roles) for roles in self.required)
        return f"expected columns for {needed}; found {found}"


def _key(name: str) -> str:
    """`Query ID`, `query_id` and `queryId` are one name."""
    return re.sub(r"[\W_]", "", name).casefold()
