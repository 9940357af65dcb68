# Not run with these weights: only a tiny random model of this architecture is tested.
name: HuggingFaceH4/zephyr-7b-beta
activation_checkpointing: true # off is faster, if the activations fit
