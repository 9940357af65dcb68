"""Times lightning-rerank against its alternatives, side by side. Run `make bench`."""
