"""The passage limit that a run chooses: it is shown, stored, and kept."""

import json
import shutil

import msgspec
import pytest
import torch

from tests import tiny
from tests.runs import checkpoint, metrics


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """Nine passages in ten have 200 tokens, and the tenth has 1,000."""
    file = tmp_path_factory.mktemp("long") / "lists.jsonl"
    lists = [
        tiny.ranking(["gold " * 200, "river " * (200 if n else 1000)], [1, 0], word, word)
        for n, word in enumerate(tiny.WORDS[:5])
    ]
    file.write_bytes(msgspec.json.Encoder().encode_lines(lists))
    return "scorer=set", f"data.train={file}", "data.val_limit=1", "trainer.max_steps=1"


def limit(run):
    return json.loads((run / "model" / "reranker.json").read_text())["max_passage_tokens"]


def test_a_run_shows_stores_and_keeps_its_limit(train, options, tmp_path, capsys):
    run = train(tmp_path / "run", *options)
    printed = " ".join("".join(capsys.readouterr()).split())
    assert "up to 512 tokens (data.max_passage_tokens), which cuts 10.0% of 10" in printed
    assert limit(run) == checkpoint(run)["facts"]["max_passage_tokens"] == 512

    onward = train(tmp_path / "onward", f"checkpoint={run / 'model'}", "data.val_limit=1")
    assert limit(onward) == 512  # Its own passages are short.


def test_a_resumed_run_does_not_choose_again(train, options, tmp_path):
    run = train(tmp_path, *options)
    saved = checkpoint(run) | {"validations": []}
    saved["facts"]["max_passage_tokens"] = 96
    del saved["basis"]
    torch.save(saved, run / "checkpoints" / "last.ckpt")
    (run / "metrics.json").unlink()
    shutil.rmtree(run / "model")
    assert limit(train(run, *options)) == 96


def test_an_untrained_model_is_evaluated_as_reranker_serves_it(
    command, base, gold, tmp_path, capsys
):
    data = f"data.test={gold / 'val.jsonl'}", "data.limit=2", "report=false"
    command("evaluate", f"model.name={base}", "scorer=set", *data, f"output_dir={tmp_path}")
    assert metrics(tmp_path)["settings"]["max_passage_tokens"] == 512
    assert "which cuts none of 8" in " ".join("".join(capsys.readouterr()).split())
