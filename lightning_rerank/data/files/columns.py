"""Which column takes which role, and what the user is told of that."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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

_SHOWN = 12
_FIRST = ("sheets", "qid", "query", "candidates", "docid", "title", "passage", "positive")

log = logging.getLogger(__name__)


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


class Report:
    def __init__(self, path: str, *, quiet: bool = False) -> None:
        self.path, self._quiet = path, quiet
        self.roles: Columns = {}
        self.notes: Counter[str] = Counter()
        """Ends of sentences that start with their count."""
        self.told: list[tuple[int, str]] = []
        """Each message with its level, for a cache to repeat."""
        self._fields: dict[str, None] = {}

    def add(self, columns: Columns, fields: Iterable[str] = ()) -> None:
        """The file has these fields, and reads those of `columns`."""
        self._fields.update(dict.fromkeys(filter(None, fields)))
        for role, names in columns.items():
            self.roles[role] = list(dict.fromkeys(self.roles.get(role, []) + names))

    def restart(self, columns: Columns) -> None:
        """The file is read in another way than was tried."""
        self.roles, self._fields = dict(columns), {}

    @property
    def unread(self) -> list[str]:
        read = {name for names in self.roles.values() for name in names}
        return [name for name in self._fields if name not in read]

    def warn(self, message: str) -> None:
        self.tell(logging.WARNING, message)

    def summarise(self, **counts: int) -> None:
        found = ", ".join(
            f"{n:,} {_singular(name) if n == 1 else name}" for name, n in counts.items()
        )
        order = sorted(self.roles, key=lambda role: (*_FIRST, role).index(role))
        roles = ", ".join(f"{role}={_listed(self.roles[role], '+')}" for role in order)
        unread = f" Not read: {_listed(self.unread, ', ')}." * bool(self.unread)
        self.tell(logging.INFO, f"{self.path}: {found}. Read as {roles}.{unread}")

    def tell(self, level: int, message: str) -> None:
        if not self._quiet and (level, message) not in self.told:
            self.told.append((level, message))
            log.log(level, message)


def _listed(names: list[str], separator: str) -> str:
    more = len(names) - _SHOWN
    return separator.join(names[:_SHOWN]) + f" and {more} more" * (more > 0)


def _singular(noun: str) -> str:
    return "query" if noun == "queries" else noun.removesuffix("s")
