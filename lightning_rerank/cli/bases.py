"""What each command's results rest on. Looking a model up imports torch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lightning_rerank.basis import (
    BASE_FILES,
    BASE_ON_THE_HUB,
    CHECKPOINT_FILES,
    LISTS,
    Basis,
    digest,
    source_of,
)
from lightning_rerank.comparison.differences import flatten
from lightning_rerank.data.lists import Run, fingerprint
from lightning_rerank.data.splits import Split
from lightning_rerank.data.store.training_lists import TrainingLists
from lightning_rerank.disk import file_digest
from lightning_rerank.evaluation.metrics import parse_measure
from lightning_rerank.evaluation.testset import TestSet
from lightning_rerank.model.files import model_version
from lightning_rerank.settings.evaluation import EvaluationSettings, read_methods
from lightning_rerank.settings.run import RunSettings

_Inputs = Iterator[tuple[str, str]]


def training_basis(settings: RunSettings, train: TrainingLists | None, val: Split) -> Basis:
    """Its settings are in `config.yaml`."""
    inputs = {LISTS: train.fingerprint(val.lists) if train else fingerprint(val.lists)}
    inputs["the validation labels"] = digest([(val.qrels or {}).get(r.qid) for r in val.lists])
    inputs |= _model(settings)
    inputs |= {source_of(key): version for key, version in settings.sources.items()}
    if train:
        inputs |= _propensity(settings)
    return Basis(inputs=inputs)


def evaluation_basis(settings: EvaluationSettings, test: TestSet, run: Run | None) -> Basis:
    """An evaluation with more measures, an audit or a report also serves one without."""
    values: dict[str, Any] = {
        f"the measure {parse_measure(name, settings.relevant_from)}": "computed"
        for name in settings.metrics
    }
    keys = ["relevant_from", "weighted_recall"] * bool(settings.weighted_recall.depths)
    keys += ["report"] * settings.report
    inputs = {"the test lists": fingerprint(test.lists), "the test labels": digest(test.qrels)}
    inputs["the baseline's rankings"] = digest(test.baseline)
    if run is not None:
        inputs["the run's rankings"] = digest(run)
    else:
        keys += ["order", "depth", "schedule", "methods", *["scorer"] * (not settings.checkpoint)]
        keys += ["audit", "audit_budget", "audit_size", "audit_shuffles"] * settings.audit
        keys += ["seed"] * _is_random(settings)  # Training tests its model under its own.
        inputs |= _model(settings)
        inputs |= {
            source_of(k): v for k, v in settings.sources.items() if k in ("scorer", "schedule")
        }
        values |= _how_it_runs(settings)
        for label, rival in read_methods(settings).items():
            if rival.checkpoint:
                inputs[f"the files of {label}"] = digest(dict(_trained(rival.checkpoint)))
    values |= settings.describe(keys)
    return Basis(flatten(values), inputs)


def _is_random(settings: EvaluationSettings) -> bool:
    schedules = settings.schedule, *(rival.schedule for rival in read_methods(settings).values())
    return settings.order == "shuffled" or settings.audit or any(s.shuffles for s in schedules)


def _how_it_runs(settings: EvaluationSettings) -> dict[str, Any]:
    """Training tests its model with values that `evaluate` would take from the model folder."""
    from lightning_rerank.model.folder import ModelFolder

    limit, precision = settings.data.max_passage_tokens, settings.trainer.precision
    if settings.checkpoint:
        spec = ModelFolder.find(settings.checkpoint).spec
        limit = limit or spec.max_passage_tokens
        precision = spec.precision if precision == "auto" else precision
    return {
        "data.max_passage_tokens": limit,
        "model.quantization": settings.model.quantization,
        "trainer.precision": "32-true" if precision == 32 else precision,
    }


def _model(settings: RunSettings) -> _Inputs:
    from lightning_rerank.model.loading import BaseModel

    if settings.checkpoint:
        yield from _trained(settings.checkpoint)
        return
    base = BaseModel.find(settings.model.name, settings.model.revision)
    yield BASE_ON_THE_HUB if base.revision else BASE_FILES, model_version(base.name, base.revision)
    if template := getattr(settings.scorer, "template", None):
        yield "the contents of scorer.template", _contents(template)


def _trained(name: str) -> _Inputs:
    from lightning_rerank.model.folder import ModelFolder

    saved = ModelFolder.find(name)
    base = saved.weights()
    yield CHECKPOINT_FILES, model_version(saved.path, saved.revision)
    yield BASE_FILES, model_version(base.name, base.revision)


def _propensity(settings: RunSettings) -> _Inputs:
    propensity, reference = settings.loss.propensity, settings.loss.ips.reference
    if propensity == "offline" and reference:
        yield "the files of loss.ips.reference", digest(dict(_trained(reference)))
    elif propensity and propensity not in ("online", "offline"):
        yield "the counts in loss.propensity", _contents(propensity)


def _contents(file: str) -> str:
    """Whatever reads a missing file says so."""
    path = Path(file).expanduser()
    return file_digest(path) if path.is_file() else ""
