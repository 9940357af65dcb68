"""Whole training runs of a tiny model, from the command line."""

import json
import subprocess
import sys
from statistics import median

import pytest
import torch

from lightning_rerank import Reranker
from lightning_rerank.cli.main import CONF
from lightning_rerank.data.readers import read_lists
from lightning_rerank.data.trec import read_run
from tests import tiny
from tests.runs import adapter, checkpoint, logged, metrics

LOSSES = sorted({path.stem for path in (CONF / "loss").glob("*.yaml")} - {"custom"})
GENTLE = "optim.lr=0.003"  # For runs that must learn.
OWN_LOSSES = """
import torch
from lightning_rerank.losses import PairLoss, differences

class Exponential(PairLoss):
    def __init__(self, scale=1.0):
        super().__init__()
        self.scale = scale

    def pair_losses(self, scores, targets):
        return (-self.scale * differences(scores)).clamp(max=5).exp()

def softmax(scores, targets):
    chances = scores.masked_fill(~targets.mask, -1e9).log_softmax(-1)
    return -(chances * targets.labels).sum(-1).mean()

class Breaks:
    def __init__(self, how):
        self.how, self.calls = how, 0

    def __call__(self, scores, targets):
        self.calls += 1
        if self.calls < 4:
            return softmax(scores, targets)
        return scores.sum() * torch.nan if self.how == "loss" else (0 * scores.sum()).sqrt()
"""


@pytest.fixture
def own_losses(tmp_path, monkeypatch):
    (tmp_path / "own_losses.py").write_text(OWN_LOSSES)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("loss", "scorer"),
    [
        pytest.param(
            loss, scorer, marks=[pytest.mark.slow] * (scorer == "first" and loss != "first_ips")
        )
        for loss in LOSSES
        for scorer in ("first", "set")
    ],
)
def test_every_loss_teaches_every_scorer(train, tmp_path, loss, scorer):
    steps = 300 if scorer == "first" else 60
    result = metrics(
        train(tmp_path, f"loss={loss}", f"scorer={scorer}", f"trainer.max_steps={steps}", GENTLE)
    )
    assert result["first_stage"]["nDCG@10"] < 0.7
    assert result["reranked"]["nDCG@10"] > 0.9
    assert result["reranked_shuffled"]["nDCG@10"] > 0.9


@pytest.mark.usefixtures("own_losses")
@pytest.mark.parametrize(
    "overrides",
    [
        ["loss._target_=own_losses.Exponential", "+loss.scale=0.5"],
        ["loss._target_=own_losses.softmax"],
    ],
)
def test_a_loss_in_the_users_own_file_trains(train, tmp_path, overrides):
    folder = train(tmp_path / "run", "trainer.max_steps=60", "scorer=set", GENTLE, *overrides)
    assert metrics(folder)["reranked_shuffled"]["nDCG@10"] > 0.9


def test_the_loss_is_the_weighted_sum_of_its_terms(train, tmp_path):
    extra = ["+loss@loss.plus.again=listnet", "loss.plus.again.weight=0.5"]
    folder = train(tmp_path, "loss=listnet", "loss.weight=2", "loss.lm_weight=0.1", *extra)
    rank, again, lm, total = (
        torch.tensor(logged(folder, f"train/{name}"))
        for name in ("rank", "plus_again", "lm", "loss")
    )
    torch.testing.assert_close(rank, 4 * again)
    torch.testing.assert_close(total, rank + again + lm)
    assert 0.1 < lm[0] < 1.2  # A tenth of the cross-entropy over 512 tokens, about 7.


@pytest.mark.parametrize(
    "override",
    ["model.tokens_per_pass=1", "model.fast=false", "model.activation_checkpointing=true"],
)
def test_speed_and_memory_settings_do_not_change_training(train, trained, tmp_path, override):
    other = train(tmp_path, "trainer.max_steps=10", override)
    assert logged(other, "train/loss") == pytest.approx(logged(trained, "train/loss"), rel=1e-2)
    assert logged(other, "train/grad_norm")[:2] == pytest.approx(
        logged(trained, "train/grad_norm")[:2], rel=1e-3
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_a_gpu_trains_as_the_cpu_does(train, trained, tmp_path, precision):
    on_gpu = ["trainer.accelerator=cuda", f"trainer.precision={precision}"]
    folder = train(tmp_path, "trainer.max_steps=250", GENTLE, *on_gpu)
    assert logged(folder, "train/loss")[0] == pytest.approx(
        logged(trained, "train/loss")[0], rel=0.1
    )
    assert median(logged(folder, "train/grad_norm")) < 100
    assert metrics(folder)["reranked"]["nDCG@10"] > 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_writes_the_order_that_the_cpu_does(train, gold, tmp_path):
    folder = train(tmp_path, "scorer=generate", "trainer.max_steps=60", "trainer.accelerator=cuda")
    reranker = Reranker.from_pretrained(folder / "model", device="cpu")
    seen = read_run(folder / "validation.trec")
    for ranking in read_lists(gold / "val.jsonl"):
        hits = reranker.rank(ranking.query, [candidate.text for candidate in ranking.candidates])
        texts = {candidate.docid: candidate.text for candidate in ranking.candidates}
        assert [hit.text for hit in hits] == [texts[docid] for docid in seen[ranking.qid]]


def test_the_seed_decides_the_run(train, trained, tmp_path):
    assert torch.equal(adapter(train(tmp_path / "same", "trainer.max_steps=10")), adapter(trained))
    other = train(tmp_path / "other", "trainer.max_steps=10", "seed=1")
    assert not torch.equal(adapter(other), adapter(trained))


def test_the_rate_warms_up_and_decays(train, tmp_path):
    folder = train(tmp_path, "trainer.max_steps=6", "optim.warmup=0.34", "optim.lr=0.03")
    assert logged(folder, "train/lr") == pytest.approx(
        [0.01, 0.02, 0.03, 0.0256, 0.015, 0.0044], abs=1e-4
    )


def test_first_ips_with_a_uniform_propensity_is_first(train, trained, tmp_path):
    ones = [[1.0] * 20] * 20
    uniform = tmp_path / "uniform.json"
    uniform.write_text(json.dumps({"format_version": 1, "observed": ones, "expected": ones}))
    first = train(tmp_path / "first", "loss=first", "trainer.max_steps=10")
    ips = train(tmp_path / "ips", f"loss.propensity={uniform}", "trainer.max_steps=10")
    assert torch.equal(adapter(ips), adapter(first))
    assert not torch.equal(adapter(trained), adapter(first))


@pytest.mark.parametrize("augmentation", ["position_aware", "none"])
def test_online_propensities_count_each_list_once(train, tmp_path, augmentation):
    folder = train(
        tmp_path, f"augmentation={augmentation}", "loss.ips.decay=0.5", "model.tokens_per_pass=1"
    )
    observed = checkpoint(folder)["state_dict"]["learner.objective.propensity.observed"]
    assert observed.sum().item() == pytest.approx(4 * 4 * (1 + 0.5 + 0.25))


def test_offline_propensities_come_from_the_reference_and_can_be_reused(train, trained, tmp_path):
    offline = ["loss.propensity=offline", "loss.ips.queries=5", "loss.ips.shuffles=3"]
    measured = train(tmp_path / "measured", *offline, f"loss.ips.reference={trained / 'model'}")
    file = measured / "propensity.json"
    counts = torch.tensor(json.loads(file.read_text())["observed"])
    assert counts.sum().item() == pytest.approx(5 * 3 * 4)
    assert torch.equal(
        checkpoint(measured)["state_dict"]["learner.objective.propensity.observed"], counts
    )
    assert torch.equal(
        adapter(train(tmp_path / "reused", f"loss.propensity={file}")), adapter(measured)
    )
    assert (train(tmp_path / "base", *offline) / "propensity.json").read_text() != file.read_text()
    with pytest.raises(SystemExit, match="target_modules"):
        train(measured, *offline, "overwrite=true", "model.lora.target_modules=[nothing]")
    assert json.loads(file.read_text())["observed"] == counts.tolist()


def test_checkpoints_hold_the_trainable_weights_alone(trained):
    saved = checkpoint(trained)
    assert (saved["format_version"], saved["global_step"]) == (2, 10)
    weights = [name for name in saved["state_dict"] if name.startswith("learner.backbone")]
    assert len(weights) == 2 * 7 * 2
    assert all("lora_" in name for name in weights)


@pytest.mark.usefixtures("own_losses")
@pytest.mark.parametrize("every", ["1", "0s"])
@pytest.mark.parametrize("how", ["loss", "gradient"])
def test_a_non_finite_step_stops_the_run_and_keeps_the_last_good_one(train, tmp_path, how, every):
    folder = tmp_path / "run"
    breaks = ["loss._target_=own_losses.Breaks", f"+loss.how={how}", "trainer.max_steps=9"]
    with pytest.raises(SystemExit, match=rf"The {how} is nan at step 4. Kept what .*run held"):
        train(folder, *breaks, f"checkpoint_every={every}", "validate_every=2")
    saved = checkpoint(folder)
    assert saved["global_step"] == 3
    assert all(weight.isfinite().all() for weight in saved["state_dict"].values())
    for model in (folder / "model", folder / "checkpoints" / "last"):
        assert len(Reranker.from_pretrained(model).rank("q", ["a", "b"])) == 2
    assert not (folder / "metrics.json").exists()


def test_the_best_weights_become_the_model_even_if_later_ones_are_worse(
    train, command, gold, tmp_path
):
    # The model learns to find "gold", and this validation file wants the opposite.
    opposite = tmp_path / "opposite.jsonl"
    opposite.write_text((gold / "val.jsonl").read_text().replace('"label": 0', '"label": 3'))
    folder = train(
        tmp_path / "run",
        "scorer=set",
        f"data.val={opposite}",
        "optim.lr=3e-4",
        "trainer.max_steps=21",
        "validate_every=2",
    )
    scores = logged(folder, "val/nDCG@10")
    assert len(scores) == 12  # The start and the last step are validated too.
    assert metrics(folder)["reranked"]["nDCG@10"] == pytest.approx(max(scores))
    assert max(scores) > scores[-1]
    command("evaluate", f"checkpoint={folder / 'model'}", f"data.test={opposite}")
    assert metrics(folder / "eval" / "opposite")["reranked"] == metrics(folder)["reranked"]


@pytest.mark.slow
def test_saved_models_give_the_scores_that_validation_saw_in_a_new_process(train, gold, tmp_path):
    gpt2 = tiny.save_base(tmp_path / "gpt2", "gpt2", attn_pdrop=0.1, resid_pdrop=0.1)
    variants = {
        "lora": ["model.lora.dropout=0.1", "model.neftune_alpha=5"],
        "bf16": ["trainer.precision=bf16-mixed", "scorer.letters=before"],
        "full": ["model.lora=null", "optim.lr=1e-3"],
        "set": ["scorer=set", "data.max_passage_tokens=1"],
        "gpt2": [f"model.name={gpt2}"],
    }
    for name, overrides in variants.items():
        train(tmp_path / "runs" / name, *overrides)
    script = f"""
import json, pathlib
from lightning_rerank import Reranker
lists = [json.loads(line) for line in open({str(gold / "val.jsonl")!r})]
for folder in pathlib.Path("runs").iterdir():
    precision = "bf16-mixed" if folder.name == "bf16" else "auto"
    reranker = Reranker.from_pretrained(folder / "model", device="cpu", precision=precision)
    texts = [[each["text"] for each in ranking["candidates"]] for ranking in lists]
    results = reranker.rank_many([ranking["query"] for ranking in lists], texts)
    scores = [{{f"d{{hit.index}}": hit.score for hit in hits}} for hits in results]
    (folder / "scores.json").write_text(json.dumps(scores))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name in variants:
        folder = tmp_path / "runs" / name
        loaded = json.loads((folder / "scores.json").read_text())
        for scores, seen in zip(loaded, read_run(folder / "validation.trec").values(), strict=True):
            assert scores == pytest.approx(seen, abs=1e-4), name


def test_an_ordinal_model_returns_grades(train, gold, tmp_path):
    graded = tmp_path / "graded.jsonl"
    graded.write_text((gold / "train.jsonl").read_text().replace('"label": 1', '"label": 3'))
    folder = train(
        tmp_path / "run",
        "scorer=set",
        "loss=ordinal",
        f"data.train={graded}",
        "trainer.max_steps=40",
    )
    reranker = Reranker.from_pretrained(folder / "model")
    for ranking in read_lists(gold / "val.jsonl", 5):
        hits = reranker.rank(ranking.query, [candidate.text for candidate in ranking.candidates])
        assert [hit.grade for hit in hits] == [3, 0, 0, 0]
