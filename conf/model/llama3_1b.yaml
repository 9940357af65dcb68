# Not run with these weights: only a tiny random model of this architecture is tested.
# The weights are gated: accept the licence on the hub, and run `hf auth login`.
name: meta-llama/Llama-3.2-1B-Instruct
