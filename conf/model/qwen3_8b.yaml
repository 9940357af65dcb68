# Not run with these weights: only a tiny random model of this architecture is tested.
name: Qwen/Qwen3-8B
activation_checkpointing: true # off is faster, if the activations fit
