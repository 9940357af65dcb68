import torch
from transformers import AutoModelForCausalLM, MistralConfig

from lightning_rerank.model.budget import tokens_that_fit
from lightning_rerank.model.lora import add_lora
from tests import tiny


def test_a_7b_model_gets_passes_that_fit_the_card():
    with torch.device("meta"):
        base = AutoModelForCausalLM.from_config(MistralConfig(), dtype=torch.bfloat16)
        model = add_lora(base, tiny.settings().model.lora)

    def tokens(gigabytes, checkpointing=False, shards=1):
        return tokens_that_fit(model, torch.bfloat16, gigabytes * 10**9, checkpointing, shards)

    assert tokens(8) == 1  # Each list takes a pass of its own.
    assert 500 < tokens(24) < tokens(24, shards=4) < 3000 < tokens(80) < 10000
    assert tokens(80) < tokens(24, checkpointing=True) < tokens(80, checkpointing=True) == 16384
