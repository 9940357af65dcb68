"""Attention over a packed row, plugged in through transformers' attention interface."""
