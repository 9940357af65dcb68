"""What is timed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hydra import compose, initialize_config_dir

from lightning_rerank.cli.config import read_config
from lightning_rerank.cli.main import CONF
from lightning_rerank.data.augmentation import Epoch, position_aware
from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.readers import read_lists
from lightning_rerank.settings.run import RunSettings


@dataclass(frozen=True)
class Case:
    task: Literal["train", "rank", "attend"]
    collection: Literal["trec-dl21", "selqa", "scifact"]
    candidates: int
    lists_per_round: int = 1
    passage_tokens: int = 128
    rounds: int = 3
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    all_rivals: bool = False
    """Otherwise only best stock."""


_LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct"

CASES = {
    "train": Case("train", "trec-dl21", 20, rounds=12, all_rivals=True),
    "rank": Case("rank", "trec-dl21", 100, rounds=5, all_rivals=True),
    "train-short": Case("train", "selqa", 10, lists_per_round=4, passage_tokens=56),
    "rank-short": Case("rank", "selqa", 10, lists_per_round=8, passage_tokens=56),
    "train-long": Case("train", "scifact", 6, passage_tokens=384),
    "rank-long": Case("rank", "scifact", 10, passage_tokens=384),
    "train-360m": Case("train", "trec-dl21", 12, model=_LARGER),
    "rank-360m": Case("rank", "trec-dl21", 20, model=_LARGER),
    "rank-five": Case("rank", "trec-dl21", 5, rounds=9),
    "attention": Case("attend", "trec-dl21", 20, rounds=7),
}


def compose_settings(overrides: list[str]) -> RunSettings:
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return read_config(compose("train", overrides), RunSettings)[0]


@dataclass(frozen=True)
class Job:
    """A case with its files. Every contestant gets the same one."""

    case: Case
    model: str
    device: str
    precision: str
    folder: Path

    @property
    def lists_file(self) -> Path:
        return self.folder / "lists.jsonl"

    @property
    def hardware_overrides(self) -> list[str]:
        return [f"trainer.accelerator={self.device}", f"trainer.precision={self.precision}"]

    def overrides(self, scorer: str) -> list[str]:
        return [
            f"scorer={scorer}",
            f"loss={'listnet' if scorer == 'set' else 'first_ips'}",
            f"model.name={self.model}",
            f"data.list_size={min(self.case.candidates, 20)}",
            f"data.lists_per_step={self.case.lists_per_round}",
            f"data.max_passage_tokens={self.case.passage_tokens}",
            *self.hardware_overrides,
        ]

    def settings(self, scorer: str = "first") -> RunSettings:
        return compose_settings(self.overrides(scorer))

    def rounds(self) -> list[list[RankingList]]:
        """Each round's lists. In training, they are the very views that `train.py` draws."""
        lists = read_lists(self.lists_file)
        if self.case.task == "train":
            settings = self.settings()
            size, seed = settings.data.list_size, settings.seed
            epoch = Epoch(lists, position_aware, views=1, list_size=size, seed=seed, number=0)
            lists = [epoch[position] for position in range(len(epoch))]
        count = self.case.lists_per_round
        return [lists[start : start + count] for start in range(0, len(lists), count)]
