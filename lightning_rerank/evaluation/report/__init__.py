"""Showing results: in the terminal, as a page, and as plots."""
