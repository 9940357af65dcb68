import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from lightning_rerank.losses import Targets


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def targets_of():
    """Builds padded targets from lists of labels."""

    def build(*lists):
        rows = [torch.as_tensor(labels, dtype=torch.float32) for labels in lists]
        mask = [torch.ones_like(row, dtype=torch.bool) for row in rows]
        return Targets(pad_sequence(rows, batch_first=True), pad_sequence(mask, batch_first=True))

    return build
