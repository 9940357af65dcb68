"""A run never hands over a model that is worse than its start, and says when it fell short."""

import json

import pytest
import torch

from tests.runs import adapter, metrics

HARMFUL = """
def loss(scores, targets):
    return (scores * targets.labels)[targets.mask].mean()
"""


@pytest.fixture
def rewrite(gold, tmp_path):
    def validating_on(change):
        lists = list(map(json.loads, (gold / "val.jsonl").read_text().splitlines()))
        for each in lists:
            each["candidates"] = change(each["candidates"])
        (tmp_path / "val.jsonl").write_text("\n".join(map(json.dumps, lists)))
        return f"data.val={tmp_path / 'val.jsonl'}"

    return validating_on


def test_a_run_that_only_harms_its_start_keeps_the_start(train, tmp_path, monkeypatch, capsys):
    good = train(tmp_path / "good", "scorer=set", "loss=listnet", "trainer.max_steps=20")
    assert "verdict" not in metrics(good)
    assert metrics(good)["start"]["reranked"]["nDCG@10"] < metrics(good)["reranked"]["nDCG@10"]

    monkeypatch.chdir(tmp_path)
    (tmp_path / "harmful.py").write_text(HARMFUL)
    harm = ["loss=listnet", "~loss.temperature", "~loss.top_k", "loss._target_=harmful.loss"]
    harm += ["trainer.max_steps=20", "validate_every=20"]
    run = train(tmp_path / "run", f"checkpoint={good / 'model'}", *harm)
    assert torch.equal(adapter(run, "model"), adapter(good, "model"))
    assert metrics(run)["reranked"] == metrics(good)["reranked"]
    assert metrics(run)["best_step"] == 0
    assert "did not beat its start" in metrics(run)["verdict"]
    assert metrics(run)["verdict"] in capsys.readouterr().out


def test_it_says_when_the_first_stage_is_better(train, rewrite, tmp_path, capsys):
    def answer_near_the_top(candidates):
        answer, *rest = sorted(candidates, key=lambda each: -each["label"])
        rest.insert(answer["docid"] == "d0", answer)
        return rest

    run = train(tmp_path / "run", rewrite(answer_near_the_top), "optim.lr=1e-9")
    assert "does not beat the first stage" in metrics(run)["verdict"]
    assert "does not beat the first stage" in capsys.readouterr().out


def test_validation_that_any_order_passes_is_marked(train, rewrite, tmp_path, capsys):
    all_relevant = rewrite(lambda candidates: [each | {"label": 1} for each in candidates])
    run = train(tmp_path / "run", all_relevant)
    assert any("any order scores the same" in each["reason"] for each in metrics(run)["caveats"])
    printed = capsys.readouterr()
    assert "any order scores the same" in printed.out
    for text in printed:
        assert text.count("1.0000") == text.count("1.0000†") > 0
