"""Handing a model on: a standard transformers folder, with a model card."""
