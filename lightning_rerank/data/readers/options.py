"""What a reader may need besides a path."""

from msgspec import Struct, field

from lightning_rerank.data.files.columns import key
from lightning_rerank.settings.run import SplitName


class ReadOptions(Struct, frozen=True):
    """All are optional, and a format ignores those that it has no use for.

    Attributes:
        topics: The queries of a TREC run.
        corpus: The passages of a TREC run: a file, or a whole collection such as a BEIR folder.
        qrels: A collection's judgements, in place of its own. Readers do not label other lists.
        columns: A column's name in the file, by its role. `ignore` names those that get none.
        split: What the lists are for. It picks the part of a BEIR folder or a dataset.
    """

    topics: str | None = None
    corpus: str | None = None
    qrels: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    split: SplitName = "test"

    @property
    def chosen(self) -> dict[str, str]:
        return {role: name for role, name in self.columns.items() if role != "ignore"}

    @property
    def ignored(self) -> set[str]:
        return set(map(key, self.columns.get("ignore", "").split("+"))) - {""}
