"""The LightningDataModule."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from lightning import LightningDataModule
from msgspec import to_builtins
from msgspec.structs import replace

from lightning_rerank.data.augmentation import AUGMENTATIONS, Augmentation, Epoch
from lightning_rerank.data.files.records import as_source
from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.splits import Split, read_training_splits, read_tuning_split
from lightning_rerank.data.store.training_lists import TrainingLists
from lightning_rerank.errors import InputError
from lightning_rerank.evaluation.testset import read_test_set
from lightning_rerank.plugins import Plugin
from lightning_rerank.settings.base import parse_settings
from lightning_rerank.settings.evaluation import EvaluationSettings
from lightning_rerank.settings.run import DEFAULTS, AugmentationSettings, DataSettings, choose_seed


class RankingDataModule(LightningDataModule):
    """Augmented lists for training, and lists as they came for validation, test and prediction.

    Every rank gets all of a batch's lists, and the module shares them out.

    Args:
        train, val, test: A file or a dataset's name, lists in memory as dicts or `RankingList`s,
            or a Hugging Face `Dataset`. `train` may be several files. With no `val`, some training
            queries are held out. With none of them, it serves the embedded data.
        augmentation: "position_aware", "shuffle", "none", or any `(list, view) -> list`.
        views: The times that each list is seen in an epoch.
        eval_batch_size: The queries in a batch of validation, test or prediction.
        seed: None is that of `seed_everything`, or 0.
        options: Any other key under `data`, such as `qrels` or `columns`.

    >>> lists = [{"query": word, "pos": [word], "neg": ["hay"]} for word in "abcdefghij"]
    >>> len(RankingDataModule(lists, lists_per_step=3).train_dataloader())
    3
    """

    def __init__(
        self,
        train: Any = None,
        val: Any = None,
        test: Any = None,
        *,
        list_size: int = DEFAULTS.data.list_size,
        lists_per_step: int = DEFAULTS.data.lists_per_step,
        augmentation: str | Augmentation = DEFAULTS.augmentation.name,
        views: int = DEFAULTS.augmentation.views,
        eval_batch_size: int = 32,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if "max_passage_tokens" in options:
            raise InputError(
                "max_passage_tokens is saved with the model: give it to RerankerModule"
            )
        if eval_batch_size < 1:
            raise InputError("eval_batch_size must be at least 1")
        keys: dict[str, Any] = {"list_size": list_size, "lists_per_step": lists_per_step}
        keys |= {
            key: str(each) if isinstance(each, Path) else each for key, each in options.items()
        }
        given = {"train": train, "val": val, "test": test}
        sources = {name: as_source(each, name) for name, each in given.items()}
        names = to_builtins(sources, enc_hook=str)
        self.settings = replace(parse_settings(keys | names, DataSettings), **sources)
        self.views, self.eval_batch_size, self.seed = views, eval_batch_size, choose_seed(seed)

        if isinstance(augmentation, Mapping):  # From a checkpoint.
            raise Plugin.missing("augmentation", augmentation["_target_"])
        own = (
            {"name": augmentation}
            if isinstance(augmentation, str)
            else {"custom": Plugin.of(augmentation)}
        )
        chosen = parse_settings(own | {"views": views}, AugmentationSettings, "augmentation")
        self.augmentation = chosen.custom.instance if chosen.custom else AUGMENTATIONS[chosen.name]
        described = chosen.custom.description if chosen.custom else chosen.name
        others = {"augmentation": described, "views": views, "seed": self.seed}
        # Loggers refuse a name that the module has too, with another value.
        self.save_hyperparameters(
            names | keys | others | {"eval_batch_size": eval_batch_size}, logger=False
        )

    @cached_property
    def splits(self) -> tuple[TrainingLists, Split]:
        """The training lists, without any query of the others, and the validation split."""
        return read_training_splits(self.settings, self.seed, self._test_lists)

    @cached_property
    def val(self) -> Split:
        if self.settings.val and not self.settings.train:
            return read_tuning_split(self.settings, self.seed, self._test_lists)
        return self.splits[1]

    @cached_property
    def test(self) -> Split:
        if not self.settings.test and (self.settings.train or self.settings.val):
            raise InputError("To test or to predict, give RankingDataModule its test= lists")
        test = read_test_set(EvaluationSettings(data=self.settings))
        return Split(test.lists, test.qrels)

    @property
    def _test_lists(self) -> Sequence[RankingList]:
        return self.test.lists if self.settings.test else ()

    @property
    def trained_list_size(self) -> int:
        """A few long lists among many short ones do not teach the later letters."""
        usual_length = np.quantile(self.splits[0].column("length"), 0.95, method="higher")
        return min(int(usual_length), self.settings.list_size)

    def train_dataloader(self) -> "TrainingBatches":
        return TrainingBatches(self)

    def val_dataloader(self) -> "Batches":
        return Batches(self.val.lists, self.eval_batch_size)

    def test_dataloader(self) -> "Batches":
        return Batches(self.test.lists, self.eval_batch_size)

    def predict_dataloader(self) -> "Batches":
        return self.test_dataloader()


class Batches:
    def __init__(self, lists: Sequence[RankingList], size: int) -> None:
        self._lists, self._size = lists, size

    def __len__(self) -> int:
        return math.ceil(len(self._lists) / self._size)

    def __iter__(self) -> Iterator[Sequence[RankingList]]:
        return (self._lists[at : at + self._size] for at in range(0, len(self._lists), self._size))


class TrainingBatches:
    """One endless row of full batches, in which each pass over the lists runs into the next.

    A batch depends on its number alone, so a resumed run draws the same. It is ready in a
    millisecond, so there are no workers.
    """

    def __init__(self, data: RankingDataModule) -> None:
        self._data = data
        self._per_pass = len(data.splits[0]) * data.views
        self._size = data.settings.lists_per_step
        self._epoch: Epoch | None = None

    def __len__(self) -> int:
        return math.ceil(self._per_pass / self._size)

    def __getitem__(self, number: int) -> list[RankingList]:
        start = number * self._size
        return [self._list(*divmod(start + offset, self._per_pass)) for offset in range(self._size)]

    def __iter__(self) -> Iterator[list[RankingList]]:
        trainer: Any = self._data.trainer
        first = 0
        if trainer and trainer.training:
            done = trainer.fit_loop.epoch_loop.batch_progress
            first = done.current.processed if trainer.overfit_batches else done.total.processed
        for number in range(first, first + len(self)):
            yield self[number]

    def state_dict(self) -> dict[str, Any]:
        """Tells Lightning that it can resume. The Trainer's own count is all that it needs."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def _list(self, number: int, position: int) -> RankingList:
        if self._epoch is None or self._epoch.number != number:
            data = self._data
            size = data.settings.list_size
            self._epoch = Epoch(
                data.splits[0], data.augmentation, data.views, size, data.seed, number
            )
        return self._epoch[position]
