"""The first stage beside the result, for `metrics.json` and the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Column, Table
from rich.text import Text

from lightning_rerank.data.lists import Qrels, Run
from lightning_rerank.evaluation.metrics import measure

_COLUMNS = {
    "first_stage": "first stage",
    "reranked": "reranked",
    "reranked_shuffled": "reranked, from shuffled input",
}


def summarise(runs: Mapping[str, Run], qrels: Qrels, names: Sequence[str]) -> dict[str, Any]:
    return {name: measure(run, qrels, names) for name, run in runs.items()} | {
        "queries": len(qrels)
    }


def as_table(metrics: Mapping[str, Any]) -> Table:
    keys = [key for key in _COLUMNS if key in metrics]
    table = Table("", *(Column(_COLUMNS[key], justify="right") for key in keys))
    for name in metrics["reranked"]:
        table.add_row(Text(name), *(f"{metrics[key][name]:.4f}" for key in keys))
    return table
