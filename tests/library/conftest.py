import lightning as L
import pytest
import torch

from lightning_rerank import RankingDataModule, RerankerModule


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PL_GLOBAL_SEED", raising=False)


@pytest.fixture
def module(base):
    return lambda **options: RerankerModule(base, **{"lr": 0.01} | options)


@pytest.fixture
def data(gold):
    """Four batches an epoch."""
    files = {"train": gold / "train.jsonl", "val": gold / "val.jsonl", "test": gold / "val.jsonl"}
    return lambda **options: RankingDataModule(
        **files | {"limit": 16, "overlap": "allow"} | options
    )


@pytest.fixture
def trainer():
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    quiet |= {"enable_checkpointing": False, "accelerator": "cpu", "num_sanity_val_steps": 0}
    return lambda **options: L.Trainer(**quiet | options)


@pytest.fixture
def fit(module, data, trainer):
    """Returns the trained weights."""

    def weights(own=None, lists=None, ckpt_path=None, **options):
        trainer(**options).fit(own := own or module(), lists or data(), ckpt_path=ckpt_path)
        return torch.cat(
            [each.detach().flatten() for each in own.parameters() if each.requires_grad]
        )

    return weights
