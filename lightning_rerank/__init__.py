"""Train and evaluate LLM listwise rerankers, and remove their bias towards input order."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightning_rerank.ranking.reranker import Hit, Reranker

__all__ = ["Hit", "Reranker"]


def __getattr__(name: str) -> Any:
    """Defers the import of torch, which takes seconds, until a model is wanted."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lightning_rerank.ranking import reranker

    return getattr(reranker, name)
