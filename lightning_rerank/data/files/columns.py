"""Which of a table's columns, or of a record's keys, holds what. Only their names are looked at."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from lightning_rerank.errors import InputError

QID = ("qid", "query_id", "question_id", "topic_id")
QUERY = ("query", "question", "qtext", "query_text", "anchor", "sentence1")
# Where a table has both, `docid` is the passage's parent, and `doc` may be an id.
DOCID = ("pid", "passage_id", "docid", "document_id", "corpus_id", "docno")
PASSAGE = ("passage", "text", "passage_text", "contents", "content", "body", "document", "doc")
LABEL = ("label", "relevance", "rel", "grade", "relevant", "is_relevant")

Columns = dict[str, list[str]]
"""The names of each role's columns."""
Chosen = Mapping[str, str]
"""The user's name for a role's column. `a+b` names two."""
Layout = Sequence[str]
"""The role of each column in a table with no header, or "" for one that is not read."""


class Schema(NamedTuple):
    names: Mapping[str, Sequence[str]]
    """Patterns for each role's usual names, the preferred first."""
    required: Sequence[Sequence[str]]
    """A table needs one role of each of these groups."""
    layouts: Callable[[list[list[str]]], list[Layout]] = lambda rows: []
    """All that fit these first rows, if the table has no header."""
    repeated: Collection[str] = ()
    """The roles that take several columns, such as `negative_1` and `negative_2`."""
    settle: Callable[[Columns, Chosen], Columns] = lambda found, chosen: found
    """Chooses among roles that exclude each other."""
    entries: "Schema | None" = None
    """For the objects inside a record. Without it, a value may be no list or object."""
    ignored: Collection[str] = ()
    """The `key` of each name that the user has ruled out."""

    def is_header(self, header: Sequence[str], chosen: Chosen) -> bool:
        found = self._find(header, chosen)
        return found.keys() >= chosen.keys() and self.suffices(found)

    def suffices(self, roles: Collection[str]) -> bool:
        return all(any(role in roles for role in group) for group in self.required)

    def match(self, header: Sequence[str], chosen: Chosen) -> Columns:
        """For what `is_header`."""
        found = self.settle(self._find(header, chosen), chosen)
        keys = [key(name) for name in header]
        for role, names in found.items():
            if twice := [name for name in names if keys.count(key(name)) > 1]:
                raise InputError(f"two columns are named {twice[0]!r} ({role})")
        return found

    def mismatch(self, header: Sequence[str], chosen: Chosen) -> str:
        """Why this is no header."""
        found = ", ".join(repr(name[:30]) for name in header[:12])
        for role, name in chosen.items():
            if not self.named(header, role, name):
                return f"data.columns.{role} is {name!r}, but the columns are {found}"
        needed = " and ".join(group[0] for group in self.required)
        return f"expected columns for {needed}; found {found}"

    def named(self, header: Sequence[str], role: str, name: str) -> list[str]:
        """The columns that the user means by `name`."""
        number = r"\d*" if role in self.repeated and not name.isdigit() else ""
        if "+" in name and name not in header:
            each = [self.named(header, role, part) for part in name.split("+")]
            return [column for columns in each for column in columns] if all(each) else []
        return _matching(header, key(name) + number)

    def _find(self, header: Sequence[str], chosen: Chosen) -> Columns:
        found = {role: self.named(header, role, name) for role, name in chosen.items()}
        taken = {name for names in found.values() for name in names}
        free = [name for name in header if name not in taken and key(name) not in self.ignored]
        for role, patterns in self.names.items():
            if role not in found:
                matches = (_matching(free, pattern.replace("_", "")) for pattern in patterns)
                found[role] = next(filter(None, matches), [])
        return {role: names for role, names in found.items() if names}


@lru_cache(maxsize=1024)
def key(name: str) -> str:
    """`Query ID`, `query_id` and `queryId` are one name."""
    return re.sub(r"[\W_]", "", name[:200]).casefold()


def words(name: str) -> list[str]:
    """`hardNegative_2` is `hard` and `negative`."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _matching(names: Sequence[str], pattern: str) -> list[str]:
    fits = re.compile(pattern).fullmatch
    return [name for name in names if name and fits(key(name))]
