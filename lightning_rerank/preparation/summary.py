"""What one side's lists are like, for `summary.json` and the terminal."""

import random
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Column, Table

from lightning_rerank.data.labelling import has_signal
from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError

CountTokens = Callable[[Sequence[str]], list[int]]

_SAMPLE = 5000  # Texts to tokenize. A share is then within 1.5 points, 19 times in 20.
_MOST_GRADES = 6
_ROWS = {
    "lists": "{lists:,}",
    "  with an order to learn": "{lists_with_signal:,}",
    "  model-labelled": "{model_labelled_lists:,}",
    "candidates": "{candidates:,}",
    "  in a list": "{list_size[0]} to {list_size[2]}",
    "labels": "{label_lines}",
    "query tokens, median": "{query_tokens[0]}",
    "passage tokens, median": "{passage_tokens[0]}",
    "  95th percentile": "{passage_tokens[1]}",
    "  cut at {limit} tokens": "{truncated:.0%}",
    "best label is first": "{best_first:.0%}",
    "  by chance": "{best_first_by_chance:.0%}",
    "  mean place, 0 to 1": "{best_place:.2f}",
}


def token_counter(name: str) -> CountTokens:
    """Counts as the model's prompt does. This imports transformers, which takes seconds."""
    from lightning_rerank.model.loading import load_tokenizer
    from lightning_rerank.prompt.tokens import TextEncoder

    try:
        encoder = TextEncoder(load_tokenizer(str(Path(name).expanduser())))
    except InputError as error:
        raise InputError(str(error).replace("(model.name)", "(--tokenizer)")) from None
    return lambda texts: list(map(len, encoder.texts(texts, " ")))


def describe(
    lists: Sequence[RankingList], count_tokens: CountTokens, limit: int | None
) -> dict[str, Any]:
    candidates = [each for ranking in lists for each in ranking.candidates]
    usable = list(filter(has_signal, lists))
    summary = {
        "lists": len(lists),
        "lists_with_signal": len(usable),
        "model_labelled_lists": sum(map(is_model_labelled, lists)),
        "candidates": len(candidates),
        "list_size": _percentiles(list(map(len, lists)), 0, 50, 100),
        "labels": _grades([each.label for each in candidates]),
        "query_tokens": _percentiles(count_tokens([r.query for r in _sample(lists)]), 50, 95),
    }
    if candidates:
        lengths = count_tokens([each.passage for each in _sample(candidates)])
        summary["passage_tokens"] = _percentiles(lengths, 50, 95)
        if limit:
            summary["truncated"] = sum(length > limit for length in lengths) / len(lengths)
    return summary | _position_skew(usable)


def is_model_labelled(ranking: RankingList) -> bool:
    return any(each.teacher_score is not None for each in ranking.candidates)


def as_table(sides: Mapping[str, dict[str, Any]], limit: int | None) -> Table:
    table = Table("", *(Column(name, justify="right") for name in sides))
    for heading, cell in _ROWS.items():
        if limit or "{limit}" not in heading:
            cells = (_fill(cell, side) for side in sides.values())
            table.add_row(heading.format(limit=limit), *cells)
    return table


def _fill(cell: str, side: dict[str, Any]) -> str:
    lines = "\n".join(f"{grade}: {count:,}" for grade, count in side["labels"].items())
    try:
        return cell.format(**side, label_lines=lines)
    except KeyError:  # There is nothing to take this mean of.
        return "-"


def _position_skew(lists: Sequence[RankingList]) -> dict[str, float]:
    """Where the highest labels stand. A model that sees this order can learn to copy it."""
    labels = (np.array(ranking.labels) for ranking in lists)
    best = [values == values.max() for values in labels if np.ptp(values)]
    if not best:
        return {}
    return {
        "best_first": float(np.mean([each[0] for each in best])),
        "best_first_by_chance": float(np.mean([each.mean() for each in best])),
        "best_place": float(np.mean([np.linspace(0, 1, len(each))[each].mean() for each in best])),
    }


def _grades(labels: Sequence[float | None]) -> dict[str, int]:
    counts = Counter(label for label in labels if label is not None)
    grades = {f"{label:g}": counts[label] for label in sorted(counts, reverse=True)}
    if len(counts) > _MOST_GRADES:
        grades = {f"{min(counts):.3g} to {max(counts):.3g}": counts.total()}
    unjudged = len(labels) - counts.total()
    return grades | ({"unjudged": unjudged} if unjudged else {})


def _percentiles(values: Sequence[int], *percents: int) -> list[int]:
    return np.percentile(values, percents, method="nearest").tolist()


def _sample(items: Sequence[Any]) -> list[Any]:
    return random.Random(0).sample(items, min(len(items), _SAMPLE))
