"""Lists to tokens."""
