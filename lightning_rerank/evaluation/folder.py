"""Which files in a folder are an evaluation's."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import starmap
from pathlib import Path
from typing import Any, NoReturn

from lightning_rerank.basis import BASIS_FILE, predates_final_model
from lightning_rerank.disk import LOCK_FILE, Ledger, locked
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.files import (
    EVALUATIONS,
    METRICS_FILE,
    PER_QUERY_FILE,
    RERANKED,
    RUN_FILE,
    VALIDATION_RUN_FILE,
)
from lightning_rerank.evaluation.saved_work import remove_saved_work
from lightning_rerank.settings.evaluation import EvaluationSettings

REPORT_FILE = "report.html"
SPREADSHEET_FILE, TABLE_FILE = "per_query.csv", "tests.csv"
SCORE_FILES = METRICS_FILE, PER_QUERY_FILE, SPREADSHEET_FILE


def run_file_name(number: int, label: str) -> str:
    """Method 0 is the one under test, and the others are compared with it."""
    name = re.sub(r"\W+", "-", label)[-60:].strip("-")
    return f"method-{number}-{name}.trec" if number else RUN_FILE


def ledger_of(folder: Path) -> Ledger:
    return Ledger(folder, "evaluate", _recognise)


def results_in(folder: Path, *, with_runs: bool = True) -> list[str]:
    """What an earlier evaluation wrote there."""
    return [name for name in ledger_of(folder).files() if with_runs or not name.endswith(".trec")]


def is_finished(folder: Path) -> bool:
    """Without labels, the run is the only result."""
    has_result = not {METRICS_FILE, RUN_FILE, TABLE_FILE}.isdisjoint(results_in(folder))
    return has_result and not ledger_of(folder).is_half_written


def check_folder(folder: Path, settings: EvaluationSettings, *, is_one_set: bool = True) -> None:
    """Refuses before the work, if its results could not be saved."""
    ledger, earlier = ledger_of(folder), results_in(folder, with_runs=not settings.run)
    names = [*SCORE_FILES, BASIS_FILE, *[RUN_FILE] * (not settings.run)]
    ledger.check((names if is_one_set else [TABLE_FILE]) + [REPORT_FILE] * settings.report)
    if {*earlier} - {BASIS_FILE} and not (settings.overwrite or ledger.is_half_written):
        refuse_to_overwrite(folder, earlier)
    baseline = settings.baseline and Path(settings.baseline).expanduser().resolve()
    if any(baseline == (folder / name).resolve() for name in earlier):
        raise InputError(f"{baseline} would be replaced by the result: choose another output_dir=")


def refuse_to_overwrite(folder: Path, found: Sequence[str]) -> NoReturn:
    shown = sorted(name for name in found if "/" not in name and not name.startswith("."))
    raise InputError(
        f"{folder} already holds a run ({', '.join(shown)}). "
        "Choose another output_dir=, or replace it with overwrite=true."
    )


def write_metrics(folder: Path, metrics: Mapping[str, Any]) -> None:
    (folder / METRICS_FILE).write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")


def remove_evaluations(run: Path) -> None:
    """Those of a training run's model and rankings. Other rankers' may lie among them."""
    folders = [each for each in sorted(run.glob(f"{EVALUATIONS}/**/")) if _is_of_the_run(each, run)]
    with ExitStack() as locks:
        for folder in folders:
            locks.enter_context(locked(folder))
        for folder in folders:
            ledger_of(folder).remove([METRICS_FILE, *results_in(folder)])
            remove_saved_work(folder)
    for folder in reversed(folders):
        (folder / LOCK_FILE).unlink(missing_ok=True)
        with suppress(OSError):
            for emptied in (folder, *folder.parents[: len(folder.relative_to(run).parts) - 1]):
                emptied.rmdir()


def _is_of_the_run(folder: Path, run: Path) -> bool:
    if not (results_in(folder) or (folder / LOCK_FILE).exists()):
        return False
    if not (settings := _our_metrics(folder).get("settings")):
        return True
    ranker = Path(settings.get("checkpoint") or settings.get("run") or "").expanduser()
    if ranker.name not in ("model", VALIDATION_RUN_FILE):
        return False
    # The path may be from another working folder, or from before the run was moved.
    return ranker.parent.samefile(run) if ranker.exists() else not predates_final_model(folder, run)


def _our_metrics(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        metrics = json.loads((folder / METRICS_FILE).read_bytes())
        if {RERANKED, "queries", "against"} <= set(metrics):
            return dict(metrics)
    return {}


def _recognise(folder: Path) -> Iterator[str]:
    """The files of an evaluation that has no ledger, by their content."""
    is_joint = _content(folder / TABLE_FILE).startswith(b"test set,measure,")
    if not ((metrics := _our_metrics(folder)) or is_joint):
        return
    yield from (*SCORE_FILES, BASIS_FILE) if metrics else [TABLE_FILE]
    if metrics and not metrics.get("settings", {}).get("run"):
        yield RUN_FILE
        yield from starmap(run_file_name, enumerate(metrics.get("methods", ())))
    if b"<title>Evaluation of " in (report := _content(folder / REPORT_FILE)):
        yield REPORT_FILE
        for plot in folder.glob("plots/*.png"):
            if b'base64,%s"' % b64encode(_content(plot)) in report:
                yield from (f"plots/{plot.stem}.{suffix}" for suffix in ("png", "pdf"))


def _content(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""
