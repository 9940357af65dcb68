"""What a reader may need besides a path."""

from msgspec import Struct, field

from lightning_rerank.settings.data import SplitName


class ReadOptions(Struct, frozen=True):
    """All are optional, and a format ignores those that it has no use for.

    Attributes:
        topics: The queries of a TREC run.
        corpus: The passages of a TREC run: a file, or a whole collection such as a BEIR folder.
        qrels: A collection's judgements, in place of its own. Readers do not label other lists.
        columns: A column's name in the file, by its role.
        split: What the lists are for. It picks the part of a BEIR folder or a dataset.
    """

    topics: str | None = None
    corpus: str | None = None
    qrels: str | None = None
    columns: dict[str, str] = field(default_factory=dict)
    split: SplitName = "test"
