"""From lists to the tensors that losses take."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lightning_rerank.data.lists import RankingList
from lightning_rerank.data.store.training_lists import TrainingLists
from lightning_rerank.losses import Targets

_MAX_PADDING = 4_000_000


def targets_of(lists: Sequence[RankingList], device: torch.device | str = "cpu") -> Targets:
    teacher = [[each.teacher_score for each in ranking.candidates] for ranking in lists]
    has_teacher = not any(None in scores for scores in teacher)
    labels, mask = padded([ranking.labels for ranking in lists], device)
    return Targets(labels, mask, padded(teacher, device)[0] if has_teacher else None)


def all_targets(lists: TrainingLists) -> Targets:
    """`targets_of` the whole training set, without reading its texts.

    Where padding to a few long lists would fill the memory, those take several rows each.
    """
    lengths = lists.column("length").astype(np.int64)
    width = int(lengths.max())
    if width * len(lengths) - lengths.sum() > _MAX_PADDING:
        width = int(np.ceil(lengths.mean()))
        rows = -(-lengths // width)
        last_lengths = lengths - (rows - 1) * width
        lengths = np.full(rows.sum(), width)
        lengths[rows.cumsum() - 1] = last_lengths
    mask = torch.arange(width) < torch.from_numpy(lengths)[:, None]
    labels, teacher = torch.from_numpy(lists.targets()).T
    has_teacher = lists.column("has_teacher").all()
    return Targets(_spread(labels, mask), mask, _spread(teacher, mask) if has_teacher else None)


def padded(rows: Sequence[list], device: torch.device | str) -> tuple[Tensor, Tensor]:
    """The rows as one fp32 tensor, and the mask of their own entries."""
    lengths = torch.tensor([len(row) for row in rows])
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    values = torch.tensor([value for row in rows for value in row], dtype=torch.float32)
    return _spread(values, mask).to(device), mask.to(device)


def _spread(values: Tensor, mask: Tensor) -> Tensor:
    return torch.zeros(mask.shape).masked_scatter_(mask, values)
