# Not run with these weights: only a tiny random model of this architecture is tested.
name: Qwen/Qwen3-4B-Instruct-2507
activation_checkpointing: true # off is faster, if the activations fit
