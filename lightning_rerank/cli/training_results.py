"""Printing what a training run achieved."""

from typing import Any

import msgspec
import rich
from rich.table import Column, Table

from lightning_rerank.evaluation.caveats import Caveat, marked
from lightning_rerank.evaluation.names import MEASURE, START, VALIDATED

_COLUMNS = "first stage", "reranked", "reranked, from shuffled input"


def print_results(metrics: dict[str, Any]) -> None:
    caveats = msgspec.convert(metrics.get("caveats", []), list[Caveat])
    rows = {"before training": metrics | metrics[START]} if START in metrics else {}
    table = Table(MEASURE, *(Column(name, justify="right") for name in _COLUMNS))
    for name, scores in (rows | {"model/": metrics}).items():
        cells = (marked(f"{scores[s][MEASURE]:.4f}", caveats, s, MEASURE) for s in VALIDATED)
        table.add_row(name, *cells)
    rich.print(table)
    for line in filter(None, (*caveats, metrics.get("verdict"))):
        print(line, flush=True)
