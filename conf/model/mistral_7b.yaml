# Not run with these weights: only a tiny random model of this architecture is tested.
name: mistralai/Mistral-7B-Instruct-v0.3
activation_checkpointing: true # off is faster, if the activations fit
