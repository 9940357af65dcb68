"""Where an evaluation's results go, so that different evaluations do not meet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from lightning_rerank.basis import Basis
from lightning_rerank.cli.config import typed_keys
from lightning_rerank.cli.config_file import ConfigFile, escaped, is_run_folder
from lightning_rerank.cli.overrides import SweepJob, choose_folder
from lightning_rerank.cli.run_folder import is_validation_run
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.files import EVALUATIONS, RUN_FILE
from lightning_rerank.evaluation.folder import check_folder, is_finished
from lightning_rerank.settings.evaluation import EvaluationSettings

_METHOD_KEYS = re.compile(
    r"(schedule|scorer|methods|depth|data\.max_passage_tokens|model\.quantization)(\.|$)"
)
_LONGEST_NAME = 80


def default_folder(settings: EvaluationSettings, name: str | None = None) -> Path:
    name = name or _stem(settings)
    if settings.order != "original":
        name += f"-{settings.order}"
    if settings.data.limit:
        name += f"-first{settings.data.limit}"
    if settings.checkpoint and Path(settings.checkpoint).expanduser().exists():
        return _run_folder(settings.checkpoint) / EVALUATIONS / name
    if settings.run and is_validation_run(settings.run):
        return _run_folder(settings.run) / EVALUATIONS / f"validation-on-{name}"
    ranker = Path(settings.run or settings.checkpoint or settings.model.name).absolute()
    # Our own runs and models all have the same names.
    label = (
        f"{ranker.parent.name}-{ranker.name}" if ranker.name in (RUN_FILE, "model") else ranker.name
    )
    return Path("outputs", label, EVALUATIONS, name)


def name_tests(tests: Sequence[EvaluationSettings]) -> list[str]:
    """File names. Where they clash, they start with as many of their folders as it takes."""
    paths = [Path(each.data.test or "").expanduser().resolve() for each in tests]
    names = stems = list(map(_stem, tests))
    for level in range(1, max(len(path.parts) for path in paths)):
        names = [
            "-".join([*path.parts[1:-1][-level:], stem]) if names.count(name) > 1 else name
            for name, stem, path in zip(names, stems, paths, strict=True)
        ]
    if clashes := [t.data.test for t, n in zip(tests, names, strict=True) if names.count(n) > 1]:
        raise InputError(f"The test sets {clashes[0]} and {clashes[1]} would have the same name")
    return names


def place(
    settings: EvaluationSettings, names: Sequence[str], config: DictConfig, job: SweepJob | None
) -> tuple[Path, list[Path]]:
    """The folder of the whole call, and that of each test set. For one set they are the same."""
    suffix, is_sweep = "", job is not None
    if job and not settings.output_dir:
        # The default folder says these already, and is where `compare` looks.
        is_a_runs_model = Path(settings.checkpoint or "").name == "model"
        is_a_runs_ranking = is_validation_run(settings.run)
        job = job.without("order", *["checkpoint"] * is_a_runs_model, *["run"] * is_a_runs_ranking)

    def folder_of(name: str, extra: str = "") -> Path:
        default = default_folder(settings, _short(name + suffix + extra))
        return choose_folder(settings, default, job)

    def is_taken(extra: str) -> bool:
        return any(is_finished(folder_of(name, extra)) for name in names)

    # Another method, or an audit, often follows a plain evaluation of the same model. A sweep's
    # jobs must all get the same names, whatever their folders hold.
    for extra in ("".join(_method_parts(settings, config, job)), "-audit" * settings.audit):
        if is_sweep or is_taken(extra) or (is_taken("") and not settings.overwrite):
            suffix += extra
    whole = folder_of("+".join(names))
    if len(names) == 1:
        return whole, [whole]
    return whole, [whole / name if settings.output_dir else folder_of(name) for name in names]


def is_done(folder: Path, basis: Basis) -> bool:
    """Whether the folder holds an evaluation on this basis. It refuses one on another."""
    if not is_finished(folder):
        return False
    if not (saved := Basis.read(folder)):
        raise InputError(
            f"{folder} holds an evaluation that does not record what it rests on. "
            "Choose another output_dir=, or replace it with overwrite=true."
        )
    basis.require_of(saved, folder)
    return True


def check_folders(settings: EvaluationSettings, whole: Path, folders: Sequence[Path]) -> None:
    if runs := list(filter(is_run_folder, (whole, *folders))):
        raise InputError(f"{runs[0]} holds a training run: evaluate into another output_dir=")
    if whole not in folders:
        check_folder(whole, settings, is_one_set=False)
    for folder, each in zip(folders, settings.for_each_test(), strict=True):
        check_folder(folder, each)


def _method_parts(
    settings: EvaluationSettings, config: DictConfig, job: SweepJob | None
) -> Iterator[str]:
    """The overrides that change the ranking, unless the model was trained with the same."""
    trained: Mapping[str, object] = {}
    if settings.checkpoint and is_run_folder(run := _run_folder(settings.checkpoint)):
        trained = ConfigFile.read(run).values
    for key in sorted(filter(_METHOD_KEYS.match, typed_keys()) if not settings.run else ()):
        is_group = key in ("schedule", "scorer")
        value, before = (
            OmegaConf.select(each, f"{key}.name" if is_group else key)
            for each in (config, OmegaConf.create(escaped(trained)))
        )
        is_swept = job is not None and key in job.parts
        if value != before and not is_swept:
            text = str(value)
            text = text if re.fullmatch(r"[\w.]+", text) else f"_{_digest(text)}"
            yield f"-{text}" if is_group else f"-{key.rpartition('.')[2]}{text}"


def _stem(settings: EvaluationSettings) -> str:
    source = settings.data.test or settings.data.qrels or "stdlib"
    return Path(Path(source).name.removesuffix(".gz")).stem


def _run_folder(member: str) -> Path:
    return Path(member).expanduser().absolute().parent


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}-{_digest(name)}"


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=3).hexdigest()
