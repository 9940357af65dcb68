"""What `train` does for the attention scorer: it chooses λ and the heads, and learns no weight."""
