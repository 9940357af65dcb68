"""The `evaluate` command."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace
from omegaconf import DictConfig, ListConfig, OmegaConf

from lightning_rerank.basis import Basis
from lightning_rerank.cli.bases import evaluation_basis
from lightning_rerank.cli.config import adopt_checkpoint, read_config, resolved, typed_keys
from lightning_rerank.cli.config_file import ConfigFile, escaped
from lightning_rerank.cli.evaluation_folders import check_folders, is_done, name_tests, place
from lightning_rerank.cli.evaluation_upload import upload
from lightning_rerank.cli.overrides import SweepJob
from lightning_rerank.cli.process import on_every_rank
from lightning_rerank.data.lists import Run
from lightning_rerank.data.self_matches import run_without
from lightning_rerank.data.trec import read_run
from lightning_rerank.disk import locked
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.metrics import check_measures
from lightning_rerank.evaluation.outcome import Outcome
from lightning_rerank.evaluation.testset import TestSet, read_test_set
from lightning_rerank.settings.evaluation import EvaluationSettings, read_methods

if TYPE_CHECKING:
    from lightning_rerank.distributed.world import World

log = logging.getLogger(__name__)


def main(config: DictConfig, job: SweepJob | None) -> None:
    gather_tests(config)
    if typed_keys() & {"data.train", "data.val"} and not (config.data.test or config.tests):
        raise InputError(
            "evaluate ranks the file that data.test= names, not data.train or data.val"
        )
    # An experiment may set or demand these, for training.
    config.data.train = config.data.weights = config.data.val = None
    settings, _ = read_config(config, EvaluationSettings)
    check_measures(settings.metrics, **settings.measuring)
    read_methods(settings)
    names = name_tests(settings.for_each_test())
    whole, folders = place(settings, names, config, job)
    if not job:  # A sweep's job may be done already, which takes the data and the model to tell.
        check_folders(settings, whole, folders)

    run = read_run(settings.run) if settings.run else None
    tests = [read_test_set(each, run) for each in settings.for_each_test()]
    if run is None:
        adopt_checkpoint(config)
        settings, _ = read_config(config, EvaluationSettings)
    parts = [
        _Part(name, folder, each, test, evaluation_basis(each, test, run))
        for name, folder, each, test in zip(
            names, folders, settings.for_each_test(), tests, strict=True
        )
    ]
    if job and not settings.overwrite and all(is_done(part.folder, part.basis) for part in parts):
        log.info(f"Skipping {whole}, which is finished.")
        return
    call = _Call(settings, parts, whole, resolved(config))
    if run is None:
        on_every_rank(partial(_rerank, call), settings.trainer)
    else:
        with ExitStack() as locks:
            call.claim(locks)
            call.finish({name: Outcome() for name in names}, run)


def evaluate(
    settings: EvaluationSettings, test: TestSet, folder: Path, world: "World"
) -> dict[str, Any]:
    """Evaluates one test set on every rank, replacing an earlier result. Returns the metrics."""
    (name,) = name_tests([settings])
    settings = replace(settings, overwrite=True)
    basis = world.on_first(lambda: evaluation_basis(settings, test, None))
    call = _Call(settings, [_Part(name, folder, settings, test, basis)], folder, None)
    return call.rerank(world).get(folder, {})


class _Part(NamedTuple):
    name: str
    folder: Path
    settings: EvaluationSettings
    test: TestSet
    basis: Basis


@dataclass
class _Call:
    """All that a rank needs, as it has no Hydra. With no `config`, nothing is uploaded."""

    settings: EvaluationSettings
    parts: list[_Part]
    folder: Path
    config: ConfigFile | None

    def claim(self, locks: ExitStack) -> None:
        folders = [part.folder for part in self.parts]
        for folder in sorted({self.folder, *folders}):
            locks.enter_context(locked(folder))
        check_folders(self.settings, self.folder, folders)  # One may have been filled meanwhile.

    def rerank(self, world: "World") -> dict[Path, dict[str, Any]]:
        # Scoring an existing run needs no model, and this takes seconds to import.
        from lightning_rerank.evaluation.lab import Lab

        settings = self.settings
        lab = Lab(settings, {part.name: part.test for part in self.parts})
        with ExitStack() as locks:
            world.on_first(partial(self.claim, locks))
            files = ", ".join(p.settings.data.test or "the embedded test data" for p in self.parts)
            ranker = settings.checkpoint or f"{settings.model.name}, untrained"
            log.info(f"Reranking {files} with {ranker}.")
            return world.on_first(partial(self.finish, lab.run(self.folder, world)))

    def finish(
        self, outcomes: dict[str, Outcome], run: Run | None = None
    ) -> dict[Path, dict[str, Any]]:
        # These import SciPy, which a mistake in the settings should not cost.
        from lightning_rerank.cli.printing import print_evaluations
        from lightning_rerank.evaluation.assessment import Evaluation
        from lightning_rerank.evaluation.saving import save_results

        evaluations = {}
        for name, folder, settings, test, _ in self.parts:
            outcome = outcomes[name]
            ranked = run_without(run or outcome.run, test.self_matches)
            evaluations[folder] = Evaluation(name, settings, test, ranked, outcome)
        bases = {part.folder: part.basis for part in self.parts}
        metrics, overview = save_results(evaluations, bases, self.folder)
        print_evaluations(evaluations, overview, self.folder)
        if self.config:
            results = {evaluations[folder].name: (folder, each) for folder, each in metrics.items()}
            upload(results, self.folder, self.settings.logger, self.config)
        return metrics


def _rerank(call: _Call, world: "World") -> None:
    call.rerank(world)


def gather_tests(config: DictConfig) -> None:
    """`data.test=[A,B]` is short for `tests=`. The keys of a set's other files may match it."""
    files = config.data.test
    tests = [{"test": file} for file in files] if isinstance(files, ListConfig) else []
    for key in ("data.qrels", "data.topics", "data.corpus", "baseline"):
        if isinstance(own := OmegaConf.select(config, key), ListConfig):
            if len(own) != len(tests):
                raise InputError(f"{key} takes one file, or a list as long as that of data.test")
            for test, file in zip(tests, own, strict=True):
                test[key.removeprefix("data.")] = file
            OmegaConf.update(config, key, None)
    if tests and not config.tests:
        config.tests, config.data.test = escaped(tests), None
