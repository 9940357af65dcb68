"""The keys that only `evaluate` has."""

from typing import Annotated, Any, NamedTuple, Self

from msgspec import Meta, field, to_builtins
from msgspec.structs import asdict, replace

from lightning_rerank.errors import InputError
from lightning_rerank.settings.base import Count, Order, Settings, parse_settings
from lightning_rerank.settings.run import DEFAULTS, RunSettings, ScheduleSettings

_Several = Annotated[int, Meta(ge=2)]


class WeightedRecallSettings(Settings):
    """The sum of share × Recall@depth, such as [5, 50] and [0.2, 0.8]."""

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
    """Score this TREC run, with no model."""
    order: Order = "original"
    """How the model sees the candidates."""
    metrics: Annotated[list[str], Meta(min_length=1)] = field(
        default_factory=lambda: [DEFAULTS.monitor]
    )
    """Under ir_measures' names. The verdict is on the first."""
    relevant_from: Count = 1
    """The lowest label that binary measures count. TREC Deep Learning uses 2."""
    weighted_recall: WeightedRecallSettings = field(default_factory=WeightedRecallSettings)
    baseline: str | None = None
    """A TREC run to test against, besides the first stage."""
    tests: tuple[str | SetFiles, ...] = ()
    """Several test sets, in place of `data.test`."""
    methods: tuple[str | dict[str, Any], ...] = ()
    """Rivals to rank with too: schedules, or keys as in {name: tournament, group: 5}."""
    report: bool = True
    """False skips report.html and the plots."""
    audit: bool = False
    """True measures position bias."""
    audit_budget: Count | None = 2000
    """The most prompts that it may score for each test set. None takes every query."""
    audit_size: _Several | None = None
    """The candidates in its lists. None is as many as the model was trained on, 20 at most."""
    audit_shuffles: _Several = 5
    """For each query."""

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
        data = to_builtins(
            {key: getattr(self.data, key) for key in ("test", "qrels", "limit")}, enc_hook=str
        )
        return data | self.describe(keys)

    def describe(self, keys: list[str]) -> dict[str, Any]:
        """As plain values."""
        values = {key: getattr(self, key) for key in keys}
        return to_builtins(
            {k: v.describe() if hasattr(v, "describe") else v for k, v in values.items()}
        )

    def for_each_test(self) -> list[Self]:
        """Each test set's settings, as if it were evaluated alone."""
        sets = (SetFiles(each) if isinstance(each, str) else each for each in self.tests)
        return [self._with(files) for files in sets] or [self]

    def _with(self, files: SetFiles) -> Self:
        own = {key: file for key, file in asdict(files).items() if file is not None}
        baseline = own.pop("baseline", self.baseline)
        return replace(self, tests=(), data=replace(self.data, **own), baseline=baseline)


class ComparedMethod(NamedTuple):
    schedule: ScheduleSettings
    checkpoint: str | None = None
    """Another model than the one that is being evaluated."""


class _Entry(Settings):
    schedule: ScheduleSettings
    checkpoint: str | None


def read_methods(settings: EvaluationSettings) -> dict[str, ComparedMethod]:
    """By label. An entry's keys replace those under `schedule`."""
    rivals = {}
    for entry in settings.methods:
        keys: dict[str, Any] = {"name": entry} if isinstance(entry, str) else dict(entry)
        label = ", ".join(str(v) if k == "name" else f"{k}={v}" for k, v in keys.items())
        if not label or label in rivals:
            raise InputError(f"methods: {entry} is {'listed twice' if label else 'empty'}")
        checkpoint = keys.pop("checkpoint", None)
        keys |= {"custom": None} if "name" in keys else {}
        values = {"checkpoint": checkpoint, "schedule": asdict(settings.schedule) | keys}
        try:
            parsed = parse_settings(values, _Entry)
        except InputError as error:
            raise InputError(f"methods: {label}: {error}") from None
        rivals[label] = ComparedMethod(parsed.schedule, parsed.checkpoint)
    return rivals
