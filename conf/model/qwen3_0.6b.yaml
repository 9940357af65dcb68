# Not run with these weights: only a tiny random model of this architecture is tested.
name: Qwen/Qwen3-0.6B
