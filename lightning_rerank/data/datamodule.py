"""The LightningDataModule: augmented lists for each training step."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np
from lightning import LightningDataModule

from lightning_rerank.data.augmentation import Epoch
from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.store.training_lists import TrainingLists
from lightning_rerank.settings.run import RunSettings


class RankingDataModule(LightningDataModule):
    """Serves the whole run as one sequence of steps, in which each epoch runs into the next."""

    def __init__(self, train: Sequence[RankingList], settings: RunSettings) -> None:
        super().__init__()
        self.train_lists = train = TrainingLists.of(train)
        self.steps = TrainingSteps(train, settings)
        # A few long lists among many short ones do not teach the later letters.
        usual_length = np.quantile(train.column("length"), 0.95, method="higher")
        self.trained_list_size = min(int(usual_length), settings.data.list_size)

    def train_dataloader(self) -> "TrainingSteps":
        self.steps.first = self.trainer.global_step if self.trainer else 0
        return self.steps


class TrainingSteps:
    """Item i holds the lists of optimiser step i, for all the ranks.

    They are ready in a millisecond, so there are no workers.
    """

    def __init__(self, lists: Sequence[RankingList], settings: RunSettings) -> None:
        self._lists_per_step = settings.data.lists_per_step
        self._lists_per_epoch = len(lists) * settings.augmentation.views
        self.per_epoch = self._lists_per_epoch / self._lists_per_step
        trainer = settings.trainer
        self._count = trainer.max_steps or math.ceil(trainer.max_epochs * self.per_epoch)
        self.first = 0
        """Where a resumed run goes on."""
        self._epoch = lru_cache(maxsize=1)(
            partial(
                Epoch,
                lists,
                settings.augmentation,
                list_size=settings.data.list_size,
                seed=settings.seed,
            )
        )

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, step: int) -> list[RankingList]:
        start = range(self._count)[step] * self._lists_per_step
        places = (divmod(start + i, self._lists_per_epoch) for i in range(self._lists_per_step))
        return [self._epoch(number=epoch)[position] for epoch, position in places]

    def __iter__(self) -> Iterator[list[RankingList]]:
        for step in range(self.first, self._count):
            yield self[step]
