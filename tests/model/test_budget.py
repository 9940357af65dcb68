import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, MistralConfig

from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.hardware import Hardware, tokens_that_fit
from lightning_rerank.model.loading import BaseModel
from lightning_rerank.model.lora import add_lora
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import score_lists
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


def test_a_width_for_each_layer_is_understood():
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model("gemma3n_text"))
    assert tokens_that_fit(model.requires_grad_(False), torch.float32, 80 * 10**9, False, 1) > 1000


@pytest.mark.parametrize("quantization", [None, "nf4"])
def test_what_a_mixture_of_experts_keeps_for_backward_fits(tmp_path, quantization):
    experts = {"num_experts": 32, "num_experts_per_tok": 4, "moe_intermediate_size": 128}
    folder = tiny.save_base(tmp_path, "qwen3_moe", hidden_size=64, **experts)
    hardware, memory = Hardware.choose("cpu", "bf16-mixed"), 24 * 10**6
    base = BaseModel.find(str(folder)).load_weights(hardware, quantization)
    model = add_lora(base, tiny.settings("model.lora.r=2").model.lora)
    tokens = tokens_that_fit(model, hardware.dtype, memory, False, 1)

    kept = [*model.parameters()]
    with torch.autograd.graph.saved_tensors_hooks(kept.append, lambda _: None):
        Backbone(model, hardware).train()([Prompt(1, (5,) * tokens)], [0])
    sizes = {each.untyped_storage().data_ptr(): each.untyped_storage().nbytes() for each in kept}
    assert memory / 2 < sum(sizes.values()) < memory


@pytest.mark.parametrize("sizes", [[5] * 12, [60]], ids=["short lists", "a long list"])
def test_padded_blocks_keep_to_the_budget_with_their_repeated_prefix(base, sizes):
    blueprint = Blueprint.from_settings(tiny.settings(f"model.name={base}", "scorer=set"))
    padded = blueprint.for_inference("cpu", "32-true", fast=False, tokens_per_pass=800)
    passes, lists = [], tiny.random_lists(sizes)
    embeddings = padded.backbone.model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: passes.append(inputs[0].numel()))
    scores = score_lists(padded, lists)
    assert 400 < max(passes) <= 800
    expected = score_lists(blueprint.for_inference("cpu", "32-true"), lists)
    assert scores == [pytest.approx(each, abs=1e-4) for each in expected]
