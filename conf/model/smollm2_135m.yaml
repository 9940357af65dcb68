# Small enough to train on a laptop.
name: HuggingFaceTB/SmolLM2-135M-Instruct
