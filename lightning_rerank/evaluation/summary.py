"""A training run's validation scores, for the terminal."""

from collections.abc import Mapping
from typing import Any

from rich.table import Column, Table
from rich.text import Text

_COLUMNS = {
    "first_stage": "first stage",
    "reranked": "reranked",
    "reranked_shuffled": "reranked, from shuffled input",
}


def as_table(metrics: Mapping[str, Any]) -> Table:
    keys = [key for key in _COLUMNS if key in metrics]
    table = Table("", *(Column(_COLUMNS[key], justify="right") for key in keys))
    for name in metrics["reranked"]:
        table.add_row(Text(name), *(f"{metrics[key][name]:.4f}" for key in keys))
    return table
