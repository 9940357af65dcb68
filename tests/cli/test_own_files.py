"""A command removes and replaces only what it wrote, and a result is whole or as it was."""

import shutil
import signal
from contextlib import chdir
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from tests.runs import metrics

FOLDERS = [
    "",
    "eval",
    "eval/val-first4",
    "eval/val-first4/plots",
    "logs",
    "plots",
    "model",
    "checkpoints",
]
FOLDERS += ["checkpoints/last", "wandb", ".progress", "val", "val/plots", ".attention-mine"]
HARMLESS = ["notes.txt", "mine.png", "method-1-mine.trec", "README.md"]
TELLING = [
    *("tests.csv", "metrics.json", "run.trec", "report.html", "per_query.csv", "per_query.json"),
    *("config.yaml", "propensity.json", "validation.trec", "logs/metrics.csv", "logs/hparams.yaml"),
    *(
        "model/config.json",
        "model/reranker.json",
        "checkpoints/last.ckpt",
        "eval/val-first4/run.trec",
    ),
    *("plots/cost.png", "val/run.trec", "train.jsonl", "test.jsonl", "qrels.tsv"),
    *("summary.json", "table.md", "plot.svg", "wandb/id"),
]
COMMANDS = ["train", "tune", "evaluate", "evaluate_two", "score", "prepare", "compare", "export"]


@pytest.fixture(scope="module")
def commands(command, arguments, base, gold, trained, tmp_path_factory):
    """Each writes into `out`, and replaces what it can."""
    val, qrels = gold / "val.jsonl", tmp_path_factory.mktemp("labels") / "qrels.txt"
    qrels.write_text("q0 0 d0 1\nq1 0 d1 1\n")
    training = ["train", *arguments("out", "overwrite=true", "data.limit=4")]
    offline = ["loss.propensity=offline", "loss.ips.shuffles=1"]
    evaluating = ["evaluate", "output_dir=out", "overwrite=true", "data.limit=4"]
    model = f"checkpoint={trained / 'model'}"
    lines = {
        "train": [*training, *offline, f"data.test={val}"],
        "tune": [*training, "scorer=attention"],
        "evaluate": [*evaluating, model, f"data.test={val}", "methods=[pairwise]"],
        "evaluate_two": [*evaluating, model, f"tests=[{val},{gold}/uneven.jsonl]", "report=false"],
        "score": [*evaluating, f"run={trained}/validation.trec", f"data.qrels={qrels}"],
        "prepare": ["prepare", val, "-o", "out", "--overwrite", "--tokenizer", base],
        "compare": ["compare", trained, "-o", "out/table.md", "-o", "out/plot.svg"],
        "export": ["export", trained / "model", "out/model"],
    }

    def run(name, *more, overwrite=True):
        command(
            *(
                each
                for each in lines[name]
                if overwrite or "overwrite" not in str(each).split("/")[0]
            ),
            *more,
        )

    return run


@pytest.fixture(scope="module")
def written(commands, tmp_path_factory):
    """A fresh copy of a folder in which the command has run."""
    originals = {}

    def copy(name):
        if name not in originals:
            with chdir(originals.setdefault(name, tmp_path_factory.mktemp(name))):
                commands(name)
        return shutil.copytree(originals[name], tmp_path_factory.mktemp("copy") / "work")

    return copy


def contents(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file() and file.name != ".lock")
    return {file: file.read_bytes() for file in files}


def plant(names):
    planted = {}
    for path in (Path("out", name) for name in names):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(planted.setdefault(path, f"my own {path}".encode()))
    return planted


def everywhere():
    return [Path(folder, name) for folder in FOLDERS for name in HARMLESS]


@pytest.mark.parametrize("name", COMMANDS)
@settings(max_examples=1, phases=[Phase.explicit, Phase.generate])
@example(is_first=True, overwrite=True, telling=TELLING)
@example(is_first=False, overwrite=True, telling=TELLING)
@given(
    is_first=st.booleans(),
    overwrite=st.booleans(),
    telling=st.sets(st.sampled_from(TELLING), min_size=4),
)
def test_planted_files_survive(
    commands, written, tmp_path_factory, name, is_first, overwrite, telling
):
    """A refusal must name one of them. That one is taken away, until the command succeeds."""
    with chdir(tmp_path_factory.mktemp("new") if is_first else written(name)):
        planted = plant([*everywhere(), *sorted(telling)])
        while True:
            before, refusal = contents("out"), ""
            try:
                commands(name, overwrite=overwrite)
            except SystemExit as error:
                refusal = str(error)
            assert planted.items() <= contents("out").items()
            if not refusal or ("already" in refusal and (name == "export" or not overwrite)):
                break
            assert before.items() <= contents("out").items()
            (named,) = (path for path in planted if f"{path} was not written by" in refusal)
            assert named.name not in HARMLESS
            named.unlink()
            del planted[named]


@pytest.mark.parametrize("name", ["train", "evaluate", "evaluate_two", "prepare"])
def test_a_folder_with_no_record_of_its_files_keeps_the_users_too(commands, written, name):
    with chdir(written(name)):
        for record in (*Path().rglob(".written-by-*"), *Path().rglob(".basis.json")):
            record.unlink()
        planted = plant([*everywhere(), "eval/val-first4/tests.csv"])
        commands(name)
        assert planted.items() <= contents("out").items()


@pytest.mark.parametrize(
    ("name", "file"),
    [("evaluate", "per_query.csv"), ("prepare", "train.jsonl"), ("compare", "table.md")],
)
def test_a_result_that_was_edited_is_the_users(commands, written, name, file):
    with chdir(written(name)):
        Path("out", file).write_text("corrected by hand")
        with pytest.raises(SystemExit, match=f"{file} has changed since `{name}` wrote it"):
            commands(name)
        assert Path("out", file).read_text() == "corrected by hand"


def test_nothing_of_an_earlier_result_passes_for_the_new_one(commands, written):
    with chdir(written("evaluate")):
        assert list(Path("out/plots").iterdir())
        commands("evaluate", "report=false", "methods=[]")
        assert not {"report.html", "plots"} & {each.name for each in Path("out").iterdir()}
    with chdir(written("train")):
        commands("train", "data.test=null", "loss.propensity=online")
        assert not {"propensity.json", "eval"} & {each.name for each in Path("out").iterdir()}


def test_overwriting_a_run_keeps_the_evaluation_of_another_model(commands, written):
    with chdir(written("train")):
        commands("evaluate", "output_dir=out/eval/other", "report=false")
        commands("train", "data.test=null")
        assert [each.name for each in Path("out/eval").iterdir()] == ["other"]


def test_a_baseline_is_not_replaced_by_the_result(commands, written):
    with chdir(written("evaluate")), pytest.raises(SystemExit, match="would be replaced"):
        commands("evaluate", "baseline=out/run.trec")


def test_a_record_cannot_have_files_outside_its_folder_deleted(commands, written):
    with chdir(written("train")):
        Path("thesis.tex").write_text("mine")
        Path("out/.written-by-train.json").write_text('{"files": {"../thesis.tex": null}}')
        with pytest.raises(SystemExit, match="outside its folder"):
            commands("train")
        assert Path("thesis.tex").exists()


@pytest.mark.parametrize(
    ("name", "folder"), [("evaluate", "out"), ("score", "out"), ("evaluate_two", "out/val")]
)
def test_two_evaluations_cannot_write_into_one_folder(commands, written, name, folder):
    with chdir(written(name)):
        before = contents("out")
        with FileLock(Path(folder, ".lock")), pytest.raises(SystemExit, match="Another process"):
            commands(name)
        assert contents("out") == before


@pytest.fixture
def ctrl_c_in(monkeypatch):
    def patch(target, original):
        def interrupted(*arguments, **options):
            signal.raise_signal(signal.SIGINT)
            return original(*arguments, **options)

        monkeypatch.setattr(target, interrupted)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    yield patch
    signal.signal(signal.SIGINT, earlier)


def test_ctrl_c_while_results_are_written_leaves_the_earlier_ones(commands, written, ctrl_c_in):
    with chdir(written("evaluate")):
        before = contents("out")
        ctrl_c_in("lightning_rerank.evaluation.saving.write_page", None)
        with pytest.raises(KeyboardInterrupt):
            commands("evaluate", "order=reversed")
        after = contents("out").items()
        assert {file: data for file, data in after if ".progress" not in file.parts} == before


def test_ctrl_c_waits_while_the_results_are_moved_in(commands, written, ctrl_c_in):
    with chdir(written("evaluate")):
        ctrl_c_in("shutil.move", shutil.move)
        with pytest.raises(KeyboardInterrupt):
            commands("evaluate", "order=reversed")
        assert metrics(Path("out"))["settings"]["order"] == "reversed"
        with pytest.raises(SystemExit, match=r"already holds a run .*report\.html"):
            commands("evaluate", "overwrite=false")
