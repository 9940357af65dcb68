"""The module and the data do what Lightning's docs say, under a Trainer that is not ours."""

import csv
import json
import shutil
import subprocess
import sys
from inspect import signature
from pathlib import Path

import datasets
import lightning as L
import pytest
import torch
from lightning.pytorch.callbacks import (
    EarlyStopping,
    LambdaCallback,
    ModelCheckpoint,
    StochasticWeightAveraging,
)
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner

from lightning_rerank import RankingDataModule, Reranker, RerankerModule, losses
from lightning_rerank.callbacks import ExactResume, KeepBest, Throughput
from lightning_rerank.data.readers import read_lists
from lightning_rerank.errors import InputError
from lightning_rerank.losses import ListNetLoss
from tests.runs import adapter, finish, start
from tests.training.test_training import LOSSES

TEXTS = ["river stone", "piano gold", "amber stone"]


def scores(folder):
    return {hit.index: hit.score for hit in Reranker.from_pretrained(folder).rank("q", TEXTS)}


def assert_close(weights, reference, start):
    assert (weights - reference).norm() < 0.002 * (reference - start).norm()


@pytest.fixture
def untrained(fit, module):
    return fit(module(lr=1e-12), max_steps=1)


@pytest.mark.parametrize(
    ("options", "overrides"),
    [({"scorer": "set", "loss": ListNetLoss()}, ["scorer=set", "loss=listnet"]), ({}, [])],
)
def test_a_script_gives_the_adapter_that_the_command_gives(base, gold, train, options, overrides):
    """Ten lists in steps of four leave each epoch a batch to fill."""
    files = {"train": gold / "train.jsonl", "val": gold / "val.jsonl"}
    module = RerankerModule(str(base), lr=0.01, **options)
    data = RankingDataModule(**files, list_size=3, lists_per_step=4, limit=10, overlap="allow")
    L.Trainer(max_epochs=3, callbacks=[EarlyStopping("val/nDCG@10", mode="max")]).fit(module, data)
    module.save_pretrained("mine")

    sizes = "trainer.max_steps=null", "trainer.max_epochs=3", "data.limit=10", "data.list_size=3"
    run = train(Path("run"), *sizes, *overrides)
    assert torch.equal(adapter(Path(), "mine"), adapter(run))
    assert scores("mine") == scores(run / "checkpoints" / "last")


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"max_epochs": 2}, 8),
        ({"max_steps": 6}, 6),
        ({"max_epochs": 2, "accumulate_grad_batches": 3}, 4),
        ({"max_epochs": 3, "limit_train_batches": 2}, 6),
    ],
)
def test_the_rate_decays_once_over_the_trainers_length(fit, options, steps):
    fit(logger=CSVLogger("logs", "", ""), log_every_n_steps=1, callbacks=[Throughput()], **options)
    with Path("logs/metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["train/lr"]]
    expected = 0.01 * (1 + torch.cos(torch.pi * torch.arange(steps) / steps)) / 2
    assert [float(row["train/lr"]) for row in rows] == pytest.approx(expected.tolist(), rel=1e-4)
    assert all(float(row["train/tokens_per_second"]) > 0 for row in rows)
    assert "first_ips" not in (hyperparameters := Path("logs/hparams.yaml").read_text())
    assert "FirstLoss" in hyperparameters


def test_accumulated_batches_and_several_passes_make_one_step(fit, module, data, untrained):
    whole = fit(module(loss="first"), max_epochs=2)
    halves = data(lists_per_step=2)
    in_passes = module(loss="first", tokens_per_pass=1)
    assert_close(fit(in_passes, halves, max_epochs=2, accumulate_grad_batches=2), whole, untrained)


@pytest.mark.parametrize(
    ("options", "measure", "limit"),
    [
        ({}, torch.linalg.norm, 1.0),
        ({"gradient_clip_val": 0.01}, torch.linalg.norm, 0.01),
        ({"gradient_clip_val": 0.01, "gradient_clip_algorithm": "value"}, torch.max, 0.01),
    ],
)
def test_gradients_are_clipped_as_the_trainer_says(fit, module, options, measure, limit):
    fit(own := module(), max_steps=1, limit_val_batches=0, **options)
    gradients = torch.cat([each.grad.flatten() for each in own.parameters() if each.requires_grad])
    assert measure(gradients).item() == pytest.approx(limit, rel=1e-3)


def test_precision_reaches_the_model_and_its_folder(fit, module):
    fit(own := module(), max_steps=1, precision="bf16-mixed")
    assert {each.dtype for each in own.parameters() if not each.requires_grad} == {torch.bfloat16}
    own.save_pretrained("mine")
    assert json.loads(Path("mine/reranker.json").read_text())["precision"] == "bf16-mixed"


@pytest.mark.parametrize(
    ("own", "options", "message"),
    [
        ({}, {"callbacks": [StochasticWeightAveraging(0.1)]}, "cannot average"),
        ({}, {"precision": "bf16-true"}, "must stay in fp32"),
        ({"scorer": "attention"}, {}, "nothing to train"),
        ({"loss": "lisnet"}, {}, "one of approx_ndcg"),
        ({"lora": {"r": 0}}, {}, "lora.r"),
        ({"learning_rate": 1}, {}, "unknown field `learning_rate`"),
        ({"lora": None, "quantization": "nf4"}, {}, "needs model.lora"),
        ({}, {"callbacks": [KeepBest("run")], "limit_val_batches": 0}, "needs validation"),
    ],
)
def test_what_cannot_work_is_refused(fit, module, own, options, message):
    with pytest.raises(InputError, match=message):
        fit(module(**own), max_steps=1, **options)


def test_validation_test_and_prediction_agree_and_obey_their_limits(module, data, trainer, gold):
    own, lists = module(metrics=["nDCG@10", "RR@10"]), data(eval_batch_size=5)
    trainer(fast_dev_run=True).fit(own, lists)
    assert len(own.validation.lists) == 5
    (validated,), (tested,) = trainer().validate(own, lists), trainer().test(own, lists)
    assert validated == {key.replace("test", "val"): value for key, value in tested.items()}

    run = {
        qid: list(docs) for batch in trainer().predict(own, lists) for qid, docs in batch.items()
    }
    answers = {
        r.qid: max(r.candidates, key=lambda c: c.label).docid
        for r in read_lists(gold / "val.jsonl", 16)
    }
    reciprocal_ranks = [1 / (run[qid].index(docid) + 1) for qid, docid in answers.items()]
    assert tested["test/RR@10"] == pytest.approx(sum(reciprocal_ranks) / 16)
    assert len(trainer(limit_predict_batches=2).predict(own, lists)) == 2


@pytest.mark.parametrize("saving", [{"every_n_train_steps": 3}, {"every_n_train_steps": 4}, {}])
def test_lightnings_own_checkpoints_resume_to_the_bit(fit, module, saving):
    noisy = {"lora": {"dropout": 0.1}, "neftune_alpha": 5}
    saver = ModelCheckpoint("all", "{step}", save_top_k=-1, **saving)
    whole = fit(module(**noisy), max_epochs=3, callbacks=[saver], enable_checkpointing=True)
    first = f"all/step={saving.get('every_n_train_steps', 4)}.ckpt"
    assert torch.equal(fit(module(**noisy), max_epochs=3, ckpt_path=first), whole)


@pytest.mark.parametrize("loss", ["ordinal", "first_ips", losses.LambdaLoss(k=3)])
def test_a_checkpoint_loads_with_no_arguments(module, data, trainer, loss):
    best = ModelCheckpoint("best", monitor="val/nDCG@10", mode="max")
    own = module(loss=loss, scorer="set", lora={"r": 2})
    trainer(max_epochs=1, callbacks=[best], enable_checkpointing=True).fit(own, data())
    own.save_pretrained("before")
    loaded = RerankerModule.load_from_checkpoint(best.best_model_path)
    loaded.save_pretrained("after")
    assert scores("after") == scores("before")
    assert Path("after/reranker.json").read_text() == Path("before/reranker.json").read_text()
    assert loaded.hparams == own.hparams
    assert trainer().validate(loaded, data())[0]["val/nDCG@10"] == best.best_model_score
    trainer(max_steps=1).fit(loaded, data())


@pytest.mark.parametrize("name", LOSSES)
def test_a_named_loss_has_the_defaults_of_its_class(module, name):
    keys = module(loss=name).hparams.loss
    kind = getattr(losses, keys["_target_"].rpartition(".")[2])
    defaults = {key: each.default for key, each in signature(kind.__init__).parameters.items()}
    assert all(keys[key] == defaults[key] for key in keys.keys() & defaults.keys())
    assert keys.keys() <= module(loss=kind()).hparams.loss.keys()


def test_the_rate_finder_leaves_no_trace_but_its_suggestion(fit, module, data, trainer):
    own, searching, lists = module(), trainer(max_epochs=8), data()
    found = Tuner(searching).lr_find(
        own, datamodule=lists, num_training=30, early_stop_threshold=None, max_lr=0.1
    )
    assert own.hparams.lr == found.suggestion() != 0.01
    searching.fit(own, lists)
    weights = torch.cat([each.flatten() for each in own.parameters() if each.requires_grad])
    assert torch.equal(weights, fit(module(lr=found.suggestion()), max_epochs=8))


def test_a_figure_that_means_nothing_comes_with_a_warning(module, data, trainer):
    lists = [{"query": "q", "candidates": [{"text": text, "label": 1} for text in TEXTS]}]
    with pytest.warns(UserWarning, match="any order scores the same"):
        trainer().test(module(), data(test=lists))


def test_lists_in_memory_and_a_dataset_train_as_their_file_does(fit, data, gold):
    rows = list(map(json.loads, (gold / "train.jsonl").read_text().splitlines()[:16]))
    from_file = fit(max_steps=3)
    for lists in (rows, datasets.Dataset.from_list(rows), read_lists(gold / "train.jsonl", 16)):
        assert torch.equal(fit(lists=data(train=lists), max_steps=3), from_file)
    with pytest.raises(InputError, match="<train>, item 2: "):
        data(train=[rows[0], rows[1] | {"query": " "}]).train_dataloader()


def test_a_trained_model_is_trained_on_with_its_own_scorer(fit, module):
    fit(own := module(scorer="set", loss="listnet"), max_steps=2)
    own.save_pretrained("mine")
    fit(more := RerankerModule("mine", loss="listnet", lr=1e-9), max_steps=1)
    Path("mine/notes.txt").write_text("mine")
    before = scores("mine")
    more.save_pretrained("mine")
    assert scores("mine") == pytest.approx(before, abs=1e-4)
    assert Path("mine/notes.txt").exists()


def test_our_callbacks_resume_to_the_bit_and_keep_the_best(fit):
    def run(folder, *others):
        resume, best = ExactResume(folder, every=1), KeepBest(folder, "RR@10")
        options = {"max_epochs": 3, "accumulate_grad_batches": 2, "ckpt_path": resume.checkpoint}
        return fit(callbacks=[resume, best, *others], **options), best.metrics

    def crash(trainer, *_):
        if trainer.global_step == 3:
            raise ZeroDivisionError

    weights, metrics = run("whole")
    with pytest.raises(ZeroDivisionError):
        run("stopped", LambdaCallback(on_train_batch_start=crash))
    resumed, again = run("stopped")
    assert torch.equal(resumed, weights)
    assert (again, scores("stopped/model")) == (metrics, scores("whole/model"))
    assert "RR@10" in metrics["start"]["reranked"]
    with pytest.raises(InputError, match="already holds a run"):
        fit(callbacks=[KeepBest("whole")], max_steps=1)


def test_a_resumed_run_validates_what_it_owed_and_refuses_other_settings(fit, module, data):
    def run(own=None, lists=None, *others):
        resume, stopping = ExactResume("run"), EarlyStopping("val/nDCG@10", mode="max")
        fit(own, lists, resume.checkpoint, max_epochs=2, callbacks=[resume, stopping, *others])

    with pytest.raises(ZeroDivisionError):
        run(None, None, LambdaCallback(on_train_batch_end=lambda t, *_: 1 / (t.global_step - 6)))
    with pytest.raises(InputError, match=r"lr was 0\.01, not 0\.02"):
        run(module(lr=0.02))
    with pytest.raises(InputError, match="lists have changed"):
        run(None, data(val=data().settings.train))
    validated = []
    run(
        module(tokens_per_pass=99),
        None,
        LambdaCallback(on_validation_end=lambda t, _: validated.append(t.global_step)),
    )
    assert validated == [4, 8]


def test_a_finished_run_that_is_made_longer_learns_in_its_next_step(fit):
    saving = {"callbacks": [ModelCheckpoint("run", "last")], "enable_checkpointing": True}
    finished = fit(max_epochs=1, **saving)
    assert not torch.equal(fit(max_steps=5, ckpt_path="run/last.ckpt"), finished)


@pytest.mark.parametrize("propensity", ["online", "offline"])
def test_a_loaded_checkpoint_trains_on_with_its_propensities(fit, module, data, propensity):
    loss = {"_target_": losses.LambdaLoss(depths=[1, 3], shares=[0.5, 0.5]), "ips": {"shuffles": 1}}
    saving = {"callbacks": [ModelCheckpoint("run", "last")], "enable_checkpointing": True}
    fit(own := module(loss=loss, propensity=propensity), max_epochs=1, **saving)
    fit(
        more := RerankerModule.load_from_checkpoint("run/last.ckpt"), data(list_size=5), max_steps=1
    )
    before, after = own.learner.objective, more.learner.objective
    assert after.losses[0].segments == before.losses[0].segments != []
    added = after.propensity.expected.sum() - before.propensity.expected.sum()
    assert (added > 1) == (propensity == "online")


def test_a_saved_model_is_neither_contradicted_nor_lost(fit, module):
    module(scorer="set").save_pretrained("adapter")
    assert RerankerModule("adapter", scorer="set").learner.blueprint.adapter
    for options in ({"scorer": "first"}, {"lora": None}, {"lora": {"r": 2}}):
        with pytest.raises(InputError, match="has its own"):
            RerankerModule("adapter", **options)
    module(lora=None).save_pretrained("whole")
    with pytest.raises(InputError, match="needs the weights in whole"):
        RerankerModule("whole").save_pretrained("whole")
    assert scores("whole")


@pytest.mark.slow
def test_nothing_starts_cuda_before_a_notebook_forks(base):
    code = f"import sys, lightning_rerank as ours; ours.RerankerModule({str(base)!r}); "
    code += "sys.exit('bitsandbytes' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


SCRIPT = """
import sys
import lightning as L
from lightning_rerank import RankingDataModule, RerankerModule
from lightning_rerank.training.strategies import ShardedStrategy

if __name__ == "__main__":
    base, strategy = sys.argv[1:]
    strategy = ShardedStrategy() if strategy == "sharded" else strategy
    module = RerankerModule(base, lr=0.01, tokens_per_pass=100)
    data = RankingDataModule("train.jsonl", "val.jsonl", limit=16, overlap="allow")
    options = {"accumulate_grad_batches": 2, "accelerator": "cpu", "logger": False}
    trainer = L.Trainer(max_epochs=2, strategy=strategy, devices=2, **options)
    trainer.fit(module, data)
    trainer.validate(module, data)
    module.save_pretrained("ranks")
"""


@pytest.mark.parametrize(
    "strategy",
    ["ddp_notebook", *(pytest.param(each, marks=pytest.mark.slow) for each in ("ddp", "sharded"))],
)
def test_two_ranks_train_as_one(fit, module, base, gold, strategy):
    for name in ("train.jsonl", "val.jsonl"):
        shutil.copy(gold / name, name)
    Path("script.py").write_text(SCRIPT)
    finish(start(base, strategy, script=Path("script.py").absolute()))
    fit(own := module(), max_epochs=2, accumulate_grad_batches=2)
    own.save_pretrained("alone")
    ranks, alone = (adapter(Path(), name) for name in ("ranks", "alone"))
    assert (ranks - alone).norm() < 0.002 * adapter(Path(), "alone", "lora_B").norm()
