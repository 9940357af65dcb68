"""What the user is told of how a file was read."""

import logging
from collections import Counter
from collections.abc import Iterable

from lightning_rerank.data.files.columns import Columns

_SHOWN = 12
_FIRST = ("sheets", "qid", "query", "candidates", "docid", "title", "passage", "positive")

log = logging.getLogger(__name__)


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
