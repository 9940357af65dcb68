"""The LightningDataModule: augmented lists for each training step, whole lists for validation."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from lightning_rerank.data.augmentation import Epoch
from lightning_rerank.data.lists import RankingList
from lightning_rerank.settings.run import RunSettings

VALIDATION_QUERIES_PER_BATCH = 32


class RankingDataModule(LightningDataModule):
    """Serves the whole run as one sequence of steps, in which each epoch runs into the next."""

    def __init__(
        self, train: Sequence[RankingList], val: Sequence[RankingList], settings: RunSettings
    ) -> None:
        super().__init__()
        self.train_lists = train
        self.val_lists = val
        self.steps = TrainingSteps(train, settings)
        # A few long lists among many short ones do not teach the later letters.
        usual_length = np.quantile([len(ranking) for ranking in train], 0.95, method="higher")
        self.trained_list_size = min(int(usual_length), settings.data.list_size)

    def train_dataloader(self) -> DataLoader:
        return DataLoader(self.steps, batch_size=None, collate_fn=list)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(
            self.val_lists,  # type: ignore[arg-type]
            batch_size=VALIDATION_QUERIES_PER_BATCH,
            collate_fn=list,
        )


class TrainingSteps(Dataset[list[RankingList]]):
    """Item i holds the lists of optimiser step i."""

    def __init__(self, lists: Sequence[RankingList], settings: RunSettings) -> None:
        self._lists_per_step = settings.data.lists_per_step
        self._lists_per_epoch = len(lists) * settings.augmentation.views
        self.per_epoch = self._lists_per_epoch / self._lists_per_step
        trainer = settings.trainer
        self._count = trainer.max_steps or math.ceil(trainer.max_epochs * self.per_epoch)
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
