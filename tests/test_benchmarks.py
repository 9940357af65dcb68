import json
import subprocess
from math import log2
from pathlib import Path
from statistics import fmean

import pytest
import torch
from msgspec.structs import replace

from benchmarks.attention_quality import Trial
from benchmarks.instructions import instruction_lists
from lightning_rerank.data.splits import Split
from tests import tiny, warm


@pytest.mark.slow
def test_every_contestant_runs_on_a_random_model_with_no_data_at_hand():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    arguments = [
        "--model",
        "random-tiny",
        *("--cases", "train", "rank", "attention"),
        "--rounds",
        "1",
        "--precision",
        "bf16-mixed" if device == "cuda" else "32-true",
        "--device",
        device,
    ]
    result = subprocess.run(
        [warm.python, "-m", "benchmarks", *arguments],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    names = [line.split("|")[1].strip() for line in result.stdout.splitlines() if "–" in line]
    assert [name for name in names if name != "stock, lean heap"] == [
        *("best stock", "peer recipe", "sentence-transformers"),
        *("first, train.py", "set, train.py", "first, least memory"),
        *("best stock", "sentence-transformers"),
        *("first, Reranker.rank", "first, evaluate.py", "set, Reranker.rank", "set, evaluate.py"),
        *("three eager passes", "attention, Reranker.rank"),
    ]


def test_only_the_instruction_can_rank_the_instruction_lists(base, tmp_path):
    questions = [
        {
            "qid": f"q{number}",
            "query": f"where is {word}",
            "article": "gold",
            "candidates": [{"text": f"the {word}", "label": 1}, {"text": "no", "label": 0}],
        }
        for number, word in enumerate([*tiny.WORDS[:5], tiny.WORDS[0]])
    ]
    (tmp_path / "selqa.jsonl").write_text("\n".join(map(json.dumps, questions)))
    lists = instruction_lists(tmp_path / "selqa.jsonl")
    assert sorted(each.labels.index(1) for each in lists) == list(range(5))
    for each in lists:
        assert each.candidates[each.labels.index(1)].text.split()[1] in each.instruction

    general = Split([replace(each, instruction="") for each in lists], None)
    trial = Trial(general, f"model.name={base}", "trainer.precision=32-true")
    chance = fmean(1 / log2(rank + 2) for rank in range(5))
    scores = [float(cell.split()[0]) for cell in trial.cells(general, "original")]
    assert scores == pytest.approx([chance] * 8, abs=1e-3)
