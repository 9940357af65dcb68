"""What one finished run scored on one measure."""

import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from lightning_rerank.comparison.differences import Setup, flatten
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.caveats import Caveat, about
from lightning_rerank.evaluation.files import (
    FIRST_STAGE,
    METRICS_FILE,
    PER_QUERY_FILE,
    RERANKED,
    SHUFFLED,
    VALIDATED,
    VALIDATION_RUN_FILE,
    read_per_query,
)


class _Metrics(Struct):
    """The part of `metrics.json` that is compared."""

    reranked: dict[str, float]
    first_stage: dict[str, float] = {}
    reranked_shuffled: dict[str, float] = {}
    caveats: list[Caveat] = []
    seconds: Any = None
    settings: dict[str, Any] = {}


class Result(Struct, frozen=True):
    """`means` and `by_qid` are by system. `training` is None for a model from elsewhere."""

    folder: Path
    measure: str
    caveats: list[Caveat]
    means: dict[str, float]
    by_qid: dict[str, dict[str, float]]
    qrels: Path | None
    evaluation: Setup
    training: Setup | None = None
    seed: str | None = None
    seconds: float | None = None

    def has_queries_of(self, other: "Result") -> bool:
        """Equal qids are not enough, as two files may both number their queries from 1."""
        if not self.by_qid or self.by_qid[RERANKED].keys() != other.by_qid.get(RERANKED, {}).keys():
            return False
        first_stage = self.by_qid.get(FIRST_STAGE)
        same_lists = first_stage is not None and first_stage == other.by_qid.get(FIRST_STAGE)
        return same_lists or (self.qrels is not None and self.qrels == other.qrels)


def read_validation(folder: Path, measure: str, training: Setup) -> Result:
    result = _read_scores(folder, measure)
    result = replace(result, evaluation=Setup({}), qrels=_locate(training.keys.get("data.qrels")))
    return with_training(result, folder, training)


def read_evaluation(folder: Path, measure: str) -> Result:
    """A folder of its own is never taken for another seed: it may not name its model."""
    result = _read_scores(folder, measure)
    return replace(result, evaluation=Setup(result.evaluation.keys | {"folder": str(folder)}))


def with_training(result: Result, folder: Path, training: Setup) -> Result:
    """The result of the model that was trained in `folder`, whose settings now identify it."""
    seconds = _read_metrics(folder).seconds
    is_own_run = Path(result.evaluation.keys.get("run", "")).name == VALIDATION_RUN_FILE
    return replace(
        result,
        evaluation=_without(
            result.evaluation, "folder", "checkpoint", "seed", *["run"] * is_own_run
        ),
        training=_for_any_seed(training),
        seed=training.keys.get("seed"),
        seconds=seconds if isinstance(seconds, int | float) else None,
    )


def with_shuffled(result: Result, shuffled: Result) -> Result:
    """Joins two evaluations that differ in the input order alone."""
    ours, theirs = (
        _without(each.evaluation, "folder", "seed", "order", "test", "qrels").keys
        # Models in one folder share its eval/. The path to one may be spelled in many ways.
        | {"checkpoint": Path(each.evaluation.keys.get("checkpoint", "")).name}
        for each in (result, shuffled)
    )
    if differing := sorted({key for key, _ in ours.items() ^ theirs.items()}):
        raise InputError(f"it differs from {result.folder.name} in {', '.join(differing)}")
    if not result.has_queries_of(shuffled):
        raise InputError(f"it is not known to have the queries of {result.folder.name}")
    return replace(
        result,
        means=result.means | {SHUFFLED: shuffled.means[RERANKED]},
        by_qid=result.by_qid | {SHUFFLED: shuffled.by_qid[RERANKED]},
    )


def _read_scores(folder: Path, measure: str) -> Result:
    metrics = _read_metrics(folder)
    if measure not in metrics.reranked:
        raise InputError(f"it has no {measure}, only {', '.join(metrics.reranked)}")
    systems = {name: getattr(metrics, name) for name in VALIDATED}
    means = {name: values[measure] for name, values in systems.items() if measure in values}
    saved = read_per_query(folder) if (folder / PER_QUERY_FILE).exists() else {}
    by_qid = {name: saved[name][measure] for name in means if saved.get(name, {}).get(measure)}
    keys = flatten(metrics.settings)
    is_complete = by_qid.keys() == means.keys()
    return Result(
        folder,
        measure,
        about(metrics.caveats, measure, *means),
        means,
        by_qid if is_complete else {},
        _locate(keys.get("qrels")),
        Setup(keys),
    )


def _read_metrics(folder: Path) -> _Metrics:
    try:
        return msgspec.json.decode((folder / METRICS_FILE).read_bytes(), type=_Metrics)
    except FileNotFoundError:
        raise InputError(f"unfinished or failed: it has no {METRICS_FILE}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read its {METRICS_FILE}: {error}") from None


def _for_any_seed(setup: Setup) -> Setup:
    """A run may build on another job of its own seed, as `loss.ips.reference` does in a study."""
    own = re.compile(rf"(?<=seed-){setup.keys.get('seed')}(?![^\W_])")
    keys = {key: own.sub("${seed}", value) for key, value in setup.keys.items()}
    return _without(replace(setup, keys=keys), "seed")


def _without(setup: Setup, *names: str) -> Setup:
    keys, implied = (
        {key: value for key, value in each.items() if key not in names}
        for each in (setup.keys, setup.implied)
    )
    return Setup(keys, setup.choices, implied)


def _locate(path: str | None) -> Path | None:
    return None if path in (None, "null") else Path(str(path)).expanduser().resolve()
