import subprocess
import sys
from pathlib import Path

import torch


def test_every_contestant_runs_on_a_random_model_with_no_data_at_hand():
    device = "cuda" if torch.cuda.is_available() else "cpu"
    arguments = [
        "--model",
        "random-tiny",
        "--rounds",
        "1",
        "--precision",
        "bf16-mixed" if device == "cuda" else "32-true",
        "--device",
        device,
    ]
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks", *arguments],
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
    ]
