# About three times the work of smollm2_135m.
name: HuggingFaceTB/SmolLM2-360M-Instruct
