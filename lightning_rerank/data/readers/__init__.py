"""Users' files, recognised by their content: lists, and collections that have none yet."""

from lightning_rerank.data.readers.collection import (
    Collection,
    is_collection,
    open_collection,
    read_queries,
    stream_corpus,
)
from lightning_rerank.data.readers.options import ReadOptions
from lightning_rerank.data.readers.recognition import read_lists, stream_lists

__all__ = [
    "Collection",
    "ReadOptions",
    "is_collection",
    "open_collection",
    "read_lists",
    "read_queries",
    "stream_corpus",
    "stream_lists",
]
