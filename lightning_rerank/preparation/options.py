"""What `prepare` was asked to do. The command's help explains each field."""

from msgspec import Struct

from lightning_rerank.data.readers import ReadOptions
from lightning_rerank.settings.run import SplitName


class Mining(Struct, frozen=True):
    depth: int = 100
    negatives: int = 19  # With one answer, a list of the size that training takes by default.
    skip: int = 0
    guard: bool = True


class Options(Struct, frozen=True):
    input: str | None
    topics: str | None
    corpus: str | None
    qrels: str | None
    columns: dict[str, str]
    limit: int | None
    mine: bool
    mining: Mining
    teacher: str | None
    teacher_only: bool
    grades: int | None
    teacher_runs: bool
    device: str
    precision: str
    val: float | None
    test: float | None
    split_by: str
    seed: int
    tokenizer: str
    max_passage_tokens: int | None

    @property
    def relabels(self) -> bool:
        return self.teacher_only or self.grades is not None

    def reading(self, split: SplitName | None = None, **columns: str) -> ReadOptions:
        """Some readers take more from a file that is for training, such as its order."""
        split = split or ("test" if self.test == 1 else "train")
        return ReadOptions(self.topics, self.corpus, self.qrels, self.columns | columns, split)
