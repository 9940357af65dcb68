"""Evaluation from Python."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import replace

from lightning_rerank.data.files.records import as_source
from lightning_rerank.data.self_matches import run_without
from lightning_rerank.disk import locked
from lightning_rerank.distributed.world import World
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.assessment import Evaluation
from lightning_rerank.evaluation.folder import check_folder
from lightning_rerank.evaluation.lab import Lab
from lightning_rerank.evaluation.metrics import check_measures
from lightning_rerank.evaluation.saving import save_results
from lightning_rerank.evaluation.testset import read_test_set
from lightning_rerank.ranking.reranker import Reranker
from lightning_rerank.settings.base import parse_settings
from lightning_rerank.settings.evaluation import EvaluationSettings
from lightning_rerank.settings.run import RunSettings

_DATA_KEYS = {"qrels", "topics", "corpus", "columns", "limit", "overlap"}
_OWN_KEYS = set(EvaluationSettings.__struct_fields__) - {
    *RunSettings.__struct_fields__,
    "run",
    "tests",
}
_KEYS = _OWN_KEYS | {"depth", "seed", "overwrite"}


def evaluate(
    reranker: Reranker, lists: Any, output_dir: str | Path | None = None, **options: Any
) -> dict[str, Any]:
    """Reranks labelled lists, and returns what `metrics.json` holds.

    Args:
        lists: Whatever `RankingDataModule` takes as `test`.
        output_dir: If given, it gets the run, the figures and `report.html`.
        options: Keys of the `evaluate` command, such as `metrics`, `depth`, `order`, `audit`,
            `baseline` and `overwrite`, and those under `data` for reading, such as `qrels`.
    """
    if unknown := options.keys() - _KEYS - _DATA_KEYS:
        raise InputError(
            f"evaluate has no option {min(unknown)}, only {', '.join(sorted(_KEYS | _DATA_KEYS))}"
        )
    keys = {key: str(each) if isinstance(each, Path) else each for key, each in options.items()}
    keys["data"] = {key: keys.pop(key) for key in _DATA_KEYS & keys.keys()}
    keys["report"] = bool(output_dir) and keys.get("report", True)
    settings = parse_settings({"seed": reranker.method.seed} | keys, EvaluationSettings)
    saved, scorer = reranker.blueprint.saved, reranker.scorer
    settings = replace(
        settings,
        data=replace(settings.data, test=as_source(lists, "test")),
        checkpoint=saved and saved.name,
        scorer=scorer,
        schedule=reranker.method.settings,
    )
    check_measures(settings.metrics, **settings.measuring)
    test, name = read_test_set(settings), Path(settings.data.test or "stdlib").stem.strip("<>")
    if not test.qrels:
        raise InputError(
            "The lists have no labels to score a ranking against: give them, or qrels="
        )
    with ExitStack() as held:
        held.enter_context(reranker.lock)
        if folder := output_dir and Path(output_dir).expanduser():
            held.enter_context(locked(folder))
            check_folder(folder, settings)
        saved_work = Path(held.enter_context(TemporaryDirectory()))
        outcome = Lab(settings, {name: test}, reranker).run(
            saved_work, World(scorer.backbone.hardware.device)
        )[name]
        evaluation = Evaluation(
            name, settings, test, run_without(outcome.run, test.self_matches), outcome
        )
        return (
            save_results({folder: evaluation}, {}, folder)[0][folder]
            if folder
            else evaluation.metrics()
        )
