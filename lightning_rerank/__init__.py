"""Train and evaluate LLM listwise rerankers, and remove their bias towards input order."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lightning_rerank.data.lists import Candidate, RankingList

if TYPE_CHECKING:
    from lightning_rerank.datamodule import RankingDataModule
    from lightning_rerank.evaluation.api import evaluate
    from lightning_rerank.module import RerankerModule
    from lightning_rerank.ranking.reranker import Hit, Reranker

__all__ = [
    "Candidate",
    "Hit",
    "RankingDataModule",
    "RankingList",
    "Reranker",
    "RerankerModule",
    "evaluate",
]

_MODULES = {
    "Hit": "ranking.reranker",
    "RankingDataModule": "datamodule",
    "Reranker": "ranking.reranker",
    "RerankerModule": "module",
    "evaluate": "evaluation.api",
}


def __getattr__(name: str) -> Any:
    """Defers the import of torch, which takes seconds, until a model is wanted."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
