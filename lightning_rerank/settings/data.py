"""The keys under `data` and `augmentation`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from lightning_rerank.settings.base import Count, Positive, Settings

DEFAULT_PASSAGE_TOKENS = 128
"""What a chosen limit starts from, and the limit of an unfinished run that records none."""

SplitName = Literal["train", "val", "test"]
Overlap = Literal["drop", "refuse", "allow"]


class DataSettings(Settings):
    train: str | Annotated[list[str], Meta(min_length=1)] | None = None
    """A file in any format, or several. None is the embedded data."""
    weights: list[Positive] | None = None
    """Each training file's share of an epoch, such as [3, 1]. None is by their sizes."""
    val: str | None = None
    """None holds out `val_share` of the training queries, 500 at most."""
    test: str | None = None
    """If set, `train` ends by evaluating its best model on this file."""
    qrels: str | None = None
    """Labels for any of the three. They replace the lists' own."""
    topics: str | None = None
    """The queries of a TREC run."""
    corpus: str | None = None
    """The passages of a TREC run, or a BEIR folder, which brings topics and qrels too."""
    columns: dict[str, str | int | None] = field(default_factory=dict)
    """A file's own name, or number, for each role that has an unusual one."""
    overlap: Overlap = "drop"
    """What becomes of validation and test queries that training has too."""
    limit: Count | None = None
    """Only the first N queries of each file."""
    val_limit: Count | None = None
    """Only the first N validation queries, as each is ranked twice."""
    val_share: Annotated[float, Meta(gt=0, lt=1)] = 0.1
    list_size: Annotated[int, Meta(ge=2)] = 20
    """A longer list gives a fresh sub-list each epoch."""
    lists_per_step: Count = 4
    """Over all devices."""
    max_passage_tokens: Count | None = None
    """None is the checkpoint's, or is chosen from the data and the model's context."""
    unjudged: Literal["zero", "drop"] = "zero"
    """Whether a candidate with no label is trained as grade 0, or left out."""

    def __post_init__(self) -> None:
        # Evaluation clears `train`, and has no use for the weights.
        if (
            self.train
            and self.weights is not None
            and len(self.weights) != len(self.training_files)
        ):
            raise ValueError("data.weights needs one weight for each file in data.train")

    @property
    def training_files(self) -> list[str]:
        return [self.train] if isinstance(self.train, str) else self.train or []


class AugmentationSettings(Settings):
    name: Literal["position_aware", "shuffle", "none"] = "position_aware"
    views: Count = 1
    """The times that each list is seen in an epoch."""
    custom: Any = None
    """A `Plugin`, which takes the place of `name`."""
