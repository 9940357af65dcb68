"""Ranking lists: reading, sampling, augmenting and batching them."""
