"""From lists to the tensors that losses take."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_rerank.data.lists import RankingList
from lightning_rerank.losses import Targets


def targets_of(lists: Sequence[RankingList], device: torch.device | str = "cpu") -> Targets:
    teacher = [[each.teacher_score for each in ranking.candidates] for ranking in lists]
    has_teacher = not any(None in scores for scores in teacher)
    labels, mask = padded([ranking.labels for ranking in lists], device)
    return Targets(labels, mask, padded(teacher, device)[0] if has_teacher else None)


def padded(rows: Sequence[list], device: torch.device | str) -> tuple[Tensor, Tensor]:
    """The rows as one fp32 tensor, and the mask of their own entries."""
    lengths = torch.tensor([len(row) for row in rows])
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    values = torch.tensor([value for row in rows for value in row], dtype=torch.float32)
    return torch.zeros(mask.shape).masked_scatter(mask, values).to(device), mask.to(device)
