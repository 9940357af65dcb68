"""Prints the attention scorer's tables of quality. A row's columns come from one set of passes."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from benchmarks.cases import compose_settings
from benchmarks.instructions import instruction_lists
from lightning_rerank.cli.process import set_up_process
from lightning_rerank.data.augmentation import reorder
from lightning_rerank.data.readers import read_lists
from lightning_rerank.data.splits import Split
from lightning_rerank.data.trec import read_qrels
from lightning_rerank.distributed.world import World
from lightning_rerank.evaluation.metrics import first_stage_run, judgements, measure
from lightning_rerank.model.hardware import choose_device
from lightning_rerank.scorers.attention.scorer import FOOTPRINT, UNCALIBRATED, interpolated
from lightning_rerank.scorers.attention.tuning import Evidence, choose
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import score_lists
from lightning_rerank.settings.base import Order

_COMMON = "scorer=attention", "data.max_passage_tokens=128"
_COLUMNS = "as given", "none", "λ = 0", "λ = 0.5", "λ = 1", "tuned λ", "heads", "footprint"


class Trial:
    """Tunes on `val`, as `train.py` does. Each list's top `depth` is one prompt."""

    def __init__(self, val: Split, *overrides: str) -> None:
        self._settings = settings = compose_settings([*_COMMON, *overrides])
        blueprint = Blueprint.from_settings(settings)
        self._world = World(choose_device("auto"))
        self._scorer: Any = blueprint.for_settings(settings, self._world.device)
        self._heads = blueprint.base.heads
        untuned = settings.scorer
        with self._evidence(val, "shuffled") as evidence:
            self._with_all = choose(replace(untuned, heads="all"), self._heads, evidence)[0][0]
            self._with_best = choose(untuned, self._heads, evidence)[0][0]

    def cells(self, test: Split, order: Order) -> list[str]:
        tuned, best = self._with_all, self._with_best
        kept = [self._heads.index(head) for head in best.chosen_heads or ()]
        fixed = UNCALIBRATED, *map(interpolated, (0, 0.5, 1))
        given = first_stage_run([reorder(r, order, 0, self._settings.depth) for r in test.lists])
        with self._evidence(test, order) as evidence:
            return [
                f"{measure(given, judgements(*test), ['nDCG@10'])['nDCG@10']:.3f}",
                *(f"{evidence.quality(mix):.3f}" for mix in fixed),
                f"{evidence.quality(tuned.mix):.3f} ({tuned.lambda_})",
                f"{evidence.quality(best.mix, kept):.3f} ({best.lambda_})",
                f"{evidence.quality(FOOTPRINT):.3f}",
            ]

    @contextmanager
    def _evidence(self, split: Split, order: Order) -> Iterator[Evidence]:
        depth, qrels = self._settings.depth, judgements(*split)
        prompts = [reorder(r, order, 0, depth).top(depth) for r in split.lists if r.qid in qrels]
        with tempfile.TemporaryDirectory() as folder:
            evidence = Evidence(Path(folder), qrels, self._world.each)
            scorer = self._scorer.bound(every_pass=True, by_head=True)
            for prompt in prompts:
                score_lists(scorer, [prompt], observe=evidence.add)
            yield evidence


def trec(data: Path, model: str) -> Iterator[list[str]]:
    val, test = (
        Split(read_lists(folder / "bm25.top100.jsonl.gz"), read_qrels(folder / "qrels.txt"))
        for folder in (data / "trec-dl21", data / "trec-dl19")
    )
    return _in_both_orders(Trial(val, model, "depth=20"), test)


def selqa(data: Path, model: str) -> Iterator[list[str]]:
    val, test = (Split(read_lists(file), None) for file in _selqa_files(data))
    return _in_both_orders(Trial(val, model), test)


def instructions(data: Path, model: str) -> Iterator[list[str]]:
    own = [instruction_lists(file) for file in _selqa_files(data)]
    general = [[replace(each, instruction="") for each in lists] for lists in own]
    for kind, (val, test) in {"general": general, "per query": own}.items():
        for place in ("inside", "outside"):
            span = f"scorer.instruction_in_span={place == 'inside'}"
            cells = Trial(Split(val, None), model, span).cells(Split(test, None), "original")
            yield [f"{kind}, {place}", *cells]


def _in_both_orders(trial: Trial, test: Split) -> Iterator[list[str]]:
    yield ["original", *trial.cells(test, "original")]
    yield ["shuffled", *trial.cells(test, "shuffled")]


def _selqa_files(data: Path) -> list[Path]:
    return [data / "selqa" / f"{name}.jsonl" for name in ("val", "test")]


def main() -> None:
    tables = {each.__name__: each for each in (trec, selqa, instructions)}
    parser = argparse.ArgumentParser("python -m benchmarks.attention_quality", description=__doc__)
    parser.add_argument("data", type=Path, help="holds selqa/, trec-dl21/ and trec-dl19/")
    parser.add_argument("--models", nargs="+", default=["smollm2_135m", "smollm2_360m"])
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    args = parser.parse_args()
    set_up_process()
    print("| | | |", " | ".join(_COLUMNS), "|")
    for name in args.tables:
        for model in args.models:
            for row in tables[name](args.data, f"model={model}"):
                print("|", " | ".join([name, model, *row]), "|", flush=True)


if __name__ == "__main__":
    main()
