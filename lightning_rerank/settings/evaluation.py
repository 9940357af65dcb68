"""The keys that only `evaluate` has."""

from typing import Annotated, Any, Self

from msgspec import Meta, field, to_builtins
from msgspec.structs import asdict, replace

from lightning_rerank.settings.base import Count, Order, Settings
from lightning_rerank.settings.run import RunSettings

_Several = Annotated[int, Meta(ge=2)]


class WeightedRecallSettings(Settings):
    depths: tuple[int, ...] = ()
    shares: tuple[float, ...] = ()


class SetFiles(Settings):
    """One of several test sets. For a file that it does not name, it has the shared one."""

    test: str
    qrels: str | None = None
    topics: str | None = None
    corpus: str | None = None
    baseline: str | None = None


class EvaluationSettings(RunSettings):
    run: str | None = None
    order: Order = "original"
    metrics: Annotated[list[str], Meta(min_length=1)] = field(default_factory=lambda: ["nDCG@10"])
    relevant_from: Count = 1
    weighted_recall: WeightedRecallSettings = field(default_factory=WeightedRecallSettings)
    baseline: str | None = None
    tests: tuple[str | SetFiles, ...] = ()
    methods: tuple[str | dict[str, Any], ...] = ()
    report: bool = True
    audit: bool = False
    audit_budget: Count | None = 2000
    audit_size: _Several | None = None
    audit_shuffles: _Several = 5

    def __post_init__(self) -> None:
        if self.run and (self.checkpoint or self.order != "original"):
            raise ValueError(
                "run= scores a finished ranking, so checkpoint= and order= do not apply"
            )
        if self.run and (self.audit or self.methods):
            raise ValueError("audit= and methods= need a model, and run= is a finished ranking")
        if self.tests and self.data.test:
            raise ValueError("give data.test= or tests=, not both")

    @property
    def measuring(self) -> dict[str, Any]:
        """The options of `measure_per_query`."""
        depths, shares = self.weighted_recall.depths, self.weighted_recall.shares
        return {"relevant_from": self.relevant_from, "depths": depths, "shares": shares}

    @property
    def provenance(self) -> dict[str, Any]:
        """Only what changes the scores: `compare` joins evaluations in which it agrees."""
        keys = ["run"] if self.run else ["checkpoint", "order", "depth", "schedule", "seed"]
        keys += ["relevant_from", "weighted_recall"] if self.weighted_recall.depths else []
        data = {key: getattr(self.data, key) for key in ("test", "qrels", "limit")}
        return data | {key: to_builtins(getattr(self, key)) for key in keys}

    def for_each_test(self) -> list[Self]:
        """Each test set's settings, as if it were evaluated alone."""
        sets = (SetFiles(each) if isinstance(each, str) else each for each in self.tests)
        return [self._with(files) for files in sets] or [self]

    def _with(self, files: SetFiles) -> Self:
        own = {key: file for key, file in asdict(files).items() if file is not None}
        baseline = own.pop("baseline", self.baseline)
        return replace(self, tests=(), data=replace(self.data, **own), baseline=baseline)
