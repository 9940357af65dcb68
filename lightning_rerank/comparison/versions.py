"""Runs with equal settings are not one row if their code or base model changed between them."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from lightning_rerank.basis import BASE_FILES, BASE_ON_THE_HUB, Basis, source_of
from lightning_rerank.comparison.results import Result
from lightning_rerank.evaluation.names import EVALUATIONS

_KEYS = {
    BASE_FILES: "model.files",
    BASE_ON_THE_HUB: "model.commit",
    **{source_of(key): f"{key}.source" for key in ("loss", "scorer", "augmentation", "schedule")},
}


def with_versions(results: Sequence[Result]) -> list[Result]:
    """Adds a short digest to the settings, where nothing else would tell two runs apart."""
    seen = defaultdict(set)
    for result in results:
        settings = result.training and frozenset(result.training.keys.items())
        for key, version in _versions(result).items():
            seen[key, settings].add(version)
    telling = {key for (key, _), versions in seen.items() if len(versions) > 1}
    return [_with_keys(result, telling) for result in results]


def _with_keys(result: Result, keys: set[str]) -> Result:
    if not (setup := result.training):
        return result
    added = {key: version for key, version in _versions(result).items() if key in keys}
    return replace(result, training=replace(setup, keys=setup.keys | added))


def _versions(result: Result) -> dict[str, str]:
    folder = result.folder.absolute()
    run = folder.parent.parent if folder.parent.name == EVALUATIONS else folder
    inputs = (Basis.read(run) or Basis()).inputs
    return {key: inputs[name][:7] for name, key in _KEYS.items() if name in inputs}
