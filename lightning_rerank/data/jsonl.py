"""`read_lists` under the name that its older callers import."""

from lightning_rerank.data.readers import read_lists

__all__ = ["read_lists"]
