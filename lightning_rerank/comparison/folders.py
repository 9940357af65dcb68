"""Finding the runs under some folders, and saying why any of them is left out."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from lightning_rerank.basis import (
    BASE_FILES,
    BASE_ON_THE_HUB,
    Basis,
    predates_final_model,
    source_of,
)
from lightning_rerank.comparison.differences import Setup
from lightning_rerank.comparison.results import (
    Result,
    read_evaluation,
    read_validation,
    with_shuffled,
    with_training,
)
from lightning_rerank.disk import LOCK_FILE
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.files import EVALUATIONS, METRICS_FILE, RUN_FILE

_VERSIONED = {
    BASE_FILES: "model.files",
    BASE_ON_THE_HUB: "model.commit",
    **{source_of(key): f"{key}.source" for key in ("loss", "scorer", "augmentation", "schedule")},
}


class Search:
    """Reads validation results or, with `test`, the evaluations of that name.

    Where there is no training run, it reads every evaluation.
    """

    def __init__(
        self, is_training_run: Callable[[Path], bool], read_setup: Callable[[Path], Setup]
    ) -> None:
        self._is_training_run = is_training_run
        self._read_setup = read_setup
        self.results: list[Result] = []
        self.left_out: dict[Path, str] = {}
        self.is_validation = False

    def read(self, roots: Sequence[Path], measure: str, test: str | None) -> None:
        for root in roots:
            if not root.is_dir():
                raise InputError(f"{root}: no such folder")
        seen: set[Path] = set()
        found = [folder for root in roots for folder in self._walk(root, seen)]
        runs = [folder for folder in found if self._is_training_run(folder)]
        others = [folder for folder in found if folder not in runs]
        self.is_validation = bool(runs) and test is None
        for run in runs:
            with self._listing_failure(run):
                if test is None:
                    self.results.append(read_validation(run, measure, self._read_setup(run)))
                else:
                    self.results.append(self._read_evaluation(_test_of(run, test), measure))
        paired = {_shuffled_twin(folder) for folder in others}
        read = {result.folder.resolve() for result in self.results}
        for folder in others:
            if folder in paired or folder.resolve() in read:
                continue
            with self._listing_failure(folder):
                result = self._read_evaluation(folder, measure)
                if self.is_validation:
                    raise InputError(f"an evaluation, not a validation: use --test {folder.name}")
                if test not in (None, folder.name):
                    raise InputError(f"an evaluation that is not named {test}")
                self.results.append(result)

    def _walk(self, folder: Path, seen: set[Path]) -> Iterator[Path]:
        if folder.resolve() in seen:
            return
        seen.add(folder.resolve())
        with self._listing_failure(folder):
            is_run = self._is_training_run(folder)
            below = [
                found
                for child in sorted(folder.iterdir())
                if child.is_dir() and not child.name.startswith(".")
                if not (is_run and child.name == EVALUATIONS)
                for found in self._walk(child, seen)
            ]
            has_output = any((folder / name).exists() for name in (METRICS_FILE, RUN_FILE))
            # A sweep's job may fail before it writes anything.
            is_empty_job = [each.name for each in folder.iterdir()] == [LOCK_FILE]
            if is_run or has_output or is_empty_job:
                yield folder
            yield from below

    def _read_evaluation(self, folder: Path, measure: str) -> Result:
        result = read_evaluation(folder, measure)
        if (twin := _shuffled_twin(folder)).is_dir():
            with self._listing_failure(twin):
                result = with_shuffled(result, read_evaluation(twin, measure))
        parent = folder.absolute().parent
        if parent.name == EVALUATIONS and self._is_training_run(parent.parent):
            is_the_runs = Path(result.evaluation.keys.get("checkpoint", "")).name == "model"
            if is_the_runs and predates_final_model(folder, parent.parent):
                raise InputError("training has replaced the model that was evaluated")
            return with_training(result, parent.parent, self._read_setup(parent.parent))
        return result

    @contextmanager
    def _listing_failure(self, folder: Path) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            self.left_out[folder] = str(error)


def _test_of(run: Path, test: str) -> Path:
    folder = run / EVALUATIONS / test
    if not folder.is_dir():
        names = ", ".join(sorted(each.name for each in run.glob(f"{EVALUATIONS}/*/")))
        raise InputError(f"it has no evaluation named {test}" + (names and f", only {names}"))
    return folder


def _shuffled_twin(folder: Path) -> Path:
    """`order=shuffled` goes into the name before any `data.limit`."""
    return folder.parent / re.sub(r"(-first\d+)?$", r"-shuffled\1", folder.name, count=1)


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
    return {key: inputs[name][:7] for name, key in _VERSIONED.items() if name in inputs}
