"""The examples run, and a user's class plugs into each seam."""

import csv
import doctest
import io
import json
import os
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch

from lightning_rerank import Reranker, RerankerModule, evaluate
from lightning_rerank.errors import InputError
from lightning_rerank.scorers import FirstScorer, SetScorer
from tests.runs import adapter, logged, metrics

ROOT = Path(__file__).parents[2]
GRADED = "--config-dir", ROOT / "examples" / "conf"
PLUGINS = [
    *("loss=custom", "loss._target_=examples.new_loss.Exponential", "+loss.scale=0.5"),
    *("augmentation._target_=examples.new_augmentation.reverse_some", "+augmentation.share=0.3"),
    *("schedule._target_=examples.new_schedule.Heats", "+schedule.size=2"),
]
STOPPER = """
from lightning import Callback
import os

class Stopper(Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 2 and os.environ.pop("STOP", None):
            raise SystemExit("stopped")
"""


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    """A copy, in the working folder."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    yield lambda name: import_module(f"examples.{name}")
    for name in [name for name in sys.modules if name.startswith(("examples", "stopper"))]:
        del sys.modules[name]


@pytest.mark.parametrize("name", ["own_trainer", "evaluation"])
def test_the_scripts_run(name, base, trained, capsys):
    code = (
        (ROOT / "examples" / f"{name}.py").read_text().replace("outputs/quickstart", str(trained))
    )
    exec(code.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(base)), {})
    assert re.search("def rmtree|RR@10", capsys.readouterr().out)
    assert list(Path("outputs", name).glob("**/report.html" if name == "evaluation" else "model"))


def test_all_four_train_resume_evaluate_audit_and_compare(command, arguments, gold, capsys):
    Path("stopper.py").write_text(STOPPER)
    own = ["scorer=graded", *PLUGINS, "+callbacks.stopper._target_=stopper.Stopper"]

    def train(folder, *more):
        command(
            "train",
            *GRADED,
            *arguments(folder, *own, "checkpoint_every=1", "trainer.max_steps=8", *more),
        )
        return Path(folder)

    os.environ["STOP"] = "yes"
    with pytest.raises(SystemExit, match="stopped"):
        train("runs/resumed")
    assert torch.equal(adapter(train("runs/resumed")), adapter(train("whole")))
    assert "Resuming after step 2" in capsys.readouterr().err
    changes = "++augmentation.share=0.9", "scorer.grades=['0','1']"
    other = train("runs/other", *changes)
    assert metrics(other)["reranked"]["nDCG@10"] > metrics(other)["start"]["reranked"]["nDCG@10"]

    testing = "checkpoint=runs/*/model", f"data.test={gold / 'val.jsonl'}", "report=false"
    with pytest.raises(SystemExit, match="1"):
        command("evaluate", *testing)
    assert "never imports code" in capsys.readouterr().err
    command("evaluate", *GRADED, "scorer=graded", *testing, "audit=true", *PLUGINS[-2:])
    (folder,) = (other / "eval").iterdir()
    assert metrics(folder)["reranked"] == metrics(other)["reranked"]
    assert metrics(folder)["audit"]
    assert metrics(folder)["settings"]["schedule"]["size"] == 2

    capsys.readouterr()
    command("compare", "runs", "--format", "csv")
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert [row["augmentation.share"] for row in rows] == ["0.3", "0.9"]

    command("export", other / "model", "export", "--scorer", "examples.new_scorer.GradedScorer")
    assert "scorer=GradedScorer" in Path("export/README.md").read_text()
    scorer = Path("examples/new_scorer.py")
    scorer.write_text(scorer.read_text().replace("softmax(-1)", "softmax(-1).square()"))
    (other / "metrics.json").unlink()
    with pytest.raises(SystemExit, match="the scorer's source files have changed"):
        train(other, *changes)


def test_python_objects_train_as_their_targets_do(examples, fit, module, data, train):
    graded, heats = examples("new_scorer").GradedScorer, examples("new_schedule").Heats(2)
    own = module(scorer=graded(), loss=examples("new_loss").Exponential(0.5), schedule=heats)
    reverse_some = examples("new_augmentation").reverse_some
    fit(own, data(augmentation=lambda ranking, view: reverse_some(ranking, view, 0.3)), max_steps=3)
    own.save_pretrained("mine")
    run = train(
        Path("run"), "scorer._target_=examples.new_scorer.GradedScorer", *PLUGINS, "data.limit=16"
    )
    assert torch.equal(adapter(Path(), "mine"), adapter(run))

    with pytest.raises(InputError, match=r"needs the scorer examples\.new_scorer\.GradedScorer"):
        Reranker.from_pretrained("mine")
    for supplied in (graded, graded(grades=("1", "2"))):
        hits = Reranker.from_pretrained("mine", scorer=supplied).rank("q", ["gold", "a", "b"])
        assert all(0 < hit.score < 3 for hit in hits)
    in_heats = Reranker.from_pretrained("mine", scorer=graded, schedule=heats).rank(
        "q", list("abc")
    )
    assert sorted(hit.index for hit in in_heats) == [0, 1, 2]


def test_a_checkpoint_never_imports_the_users_code(examples, module, data, trainer):
    graded, loss = examples("new_scorer").GradedScorer, examples("new_loss").Exponential()
    (fitting := trainer(max_steps=1)).fit(
        module(scorer=graded(grades=("0", "1")), loss=loss), data()
    )
    fitting.save_checkpoint("mine.ckpt")
    with pytest.raises(InputError, match="needs the scorer"):
        RerankerModule.load_from_checkpoint("mine.ckpt")
    loaded = RerankerModule.load_from_checkpoint("mine.ckpt", scorer=graded)
    assert loaded.learner.scorer.grades == ("0", "1")
    with pytest.raises(InputError, match="needs the loss"):
        trainer(max_steps=1).fit(loaded, data())


def test_callbacks_loggers_and_the_monitor_come_through_the_config(train):
    extras = ["+callbacks.stop._target_=lightning.pytorch.callbacks.EarlyStopping"]
    extras += ["+callbacks.stop.monitor=val/RR@10", "+callbacks.stop.patience=2"]
    extras += [
        "+loggers.more._target_=lightning.pytorch.loggers.CSVLogger",
        "+loggers.more.save_dir=more",
    ]
    run = train(Path("run"), *extras, "monitor=RR@10", "optim.lr=1e-12", "validate_every=1")
    assert metrics(run)["steps"] == 2
    assert metrics(run)["reranked"]["RR@10"] == pytest.approx(logged(run, "val/RR@10")[-1])
    assert list(Path("more").rglob("metrics.csv"))


def test_the_readout_tokens_are_arguments(base, fit, module):
    def scores(scorer):
        module(scorer=scorer).save_pretrained("mine")
        hits = Reranker.from_pretrained("mine").rank("q", ["gold", "stone"])
        return [hit.score for hit in sorted(hits, key=lambda hit: hit.index)]

    assert scores(SetScorer(readout=(" no", " yes"))) == [-each for each in scores("set")]
    assert scores(FirstScorer(readout="XYZ")) != scores("first")
    with pytest.raises(InputError, match="one token for ' absolutely'"):
        fit(module(scorer=SetScorer(readout=(" absolutely", " no"))), max_steps=1)


def test_evaluation_from_python_gives_the_commands_figures(command, trained, gold):
    options = {"metrics": ["RR@10"], "order": "reversed", "depth": 3}
    command(
        "evaluate",
        f"checkpoint={trained / 'model'}",
        f"data.test={gold / 'val.jsonl'}",
        "output_dir=out",
        "metrics=[RR@10]",
        "order=reversed",
        "depth=3",
        "report=false",
    )
    reranker = Reranker.from_pretrained(trained / "model")
    rows = list(map(json.loads, (gold / "val.jsonl").read_text().splitlines()))
    figures, expected = evaluate(reranker, rows, **options), metrics(Path("out"))
    assert all(figures[key] == expected[key] for key in ("reranked", "first_stage", "verdict"))
    with pytest.raises(InputError, match="already holds a run"):
        evaluate(reranker, rows, "out")


def test_nothing_outside_the_scorers_asks_for_their_kind():
    """An import rule keeps their modules out. This covers their names."""
    asking = re.compile(r"(First|Set|Generate|Attention)Scorer|scorer\S*name\S* [=!]= [\"']")
    files = (
        f for pattern in ("*.py", "*.jinja") for f in (ROOT / "lightning_rerank").rglob(pattern)
    )
    assert not [f for f in files if "scorers" not in f.parts and asking.search(f.read_text())]


def test_the_docstrings_examples_run():
    files = (f for f in (ROOT / "lightning_rerank").rglob("*.py") if ">>> " in f.read_text())
    names = (".".join(file.relative_to(ROOT).with_suffix("").parts) for file in files)
    results = [doctest.testmod(import_module(name)) for name in names]
    assert results
    assert not any(each.failed for each in results)
