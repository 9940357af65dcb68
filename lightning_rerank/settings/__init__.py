"""Typed settings. Each field is a key, with its default and its meaning."""
