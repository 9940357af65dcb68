"""Callbacks for any Trainer. Each is optional."""

from lightning_rerank.callbacks.best import KeepBest
from lightning_rerank.callbacks.resume import ExactResume
from lightning_rerank.callbacks.throughput import Throughput

__all__ = ["ExactResume", "KeepBest", "Throughput"]
