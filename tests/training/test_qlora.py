import json

import pytest
import torch

from lightning_rerank import Reranker
from lightning_rerank.data.readers import read_lists
from lightning_rerank.data.trec import read_run
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.quantization import bitsandbytes
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import score_lists
from tests import tiny
from tests.runs import adapter, checkpoint, metrics

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Wide enough for bitsandbytes' blocks, and for its optimisers to use 8 bits."""
    sizes = {"hidden_size": 64, "intermediate_size": 256, "head_dim": 32, "initializer_range": 0.1}
    return tiny.save_base(tmp_path_factory.mktemp("wide"), **sizes)


def gradient(scorer, lists):
    scores = scorer.score([scorer.encode(each, with_answer=True) for each in lists])
    (scores.values.logsumexp(-1).sum() + scores.answer_loss).backward()
    return torch.cat([w.grad.flatten() for w in scorer.backbone.parameters() if w.requires_grad])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("kind", ["nf4", "int8"])
def test_gradients_are_the_dequantised_models_after_validation(wide, device, precision, fast, kind):
    def build(*overrides):
        settings = tiny.settings(f"model.name={wide}", *overrides)
        return Blueprint.from_settings(settings).for_training(
            settings.model, Hardware.choose(device, precision)
        )

    quantized = build(f"model.quantization={kind}", f"model.fast={fast}")
    plain = build("model.fast=false")
    for name, weight in quantized.backbone.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=0.02)
        value = weight.data
        if value.dtype == torch.uint8:
            value = bitsandbytes().functional.dequantize_4bit(value, weight.quant_state)
        elif value.dtype == torch.int8:
            value = bitsandbytes().functional.int8_vectorwise_dequant(value, weight.SCB)
        plain.backbone.get_parameter(name).data.copy_(value)
    assert sum(weight.itemsize == 1 for weight in quantized.backbone.parameters()) == 14

    lists = tiny.random_lists([4, 4])
    with quantized.backbone.eval().frozen():
        score_lists(quantized, lists)
    quantized.backbone.train()
    assert torch.cosine_similarity(gradient(quantized, lists), gradient(plain, lists), 0) > 0.99


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("kind", "optimiser"), [("nf4", "adamw_8bit"), ("int8", "adamw")])
def test_it_learns_and_is_loaded_as_it_was_validated(
    train, wide, gold, tmp_path, kind, optimiser, device
):
    overrides = [f"model.quantization={kind}", f"optim.name={optimiser}", f"model.name={wide}"]
    overrides += ["scorer=set", "trainer.max_steps=40", "optim.lr=0.003"]
    folder = train(tmp_path, *overrides, f"trainer.accelerator={device}")
    assert metrics(folder)["reranked"]["nDCG@10"] > 0.9
    assert json.loads((folder / "model" / "reranker.json").read_text())["quantization"] == kind
    moments = checkpoint(folder)["optimizer_states"][0]["state"].values()
    assert ("uint8" in str(list(moments))) == (optimiser == "adamw_8bit")

    reranker = Reranker.from_pretrained(folder / "model", device=device)
    ranking = read_lists(gold / "val.jsonl", 1)[0]
    hits = reranker.rank(ranking.query, [candidate.text for candidate in ranking.candidates])
    seen = read_run(folder / "validation.trec")[ranking.qid]
    assert {f"d{hit.index}": hit.score for hit in hits} == pytest.approx(seen, abs=1e-3)


@pytest.mark.parametrize("optimiser", ["paged_adamw", "paged_adamw_8bit"])
def test_a_paged_optimiser_steps_as_its_plain_twin(train, wide, tmp_path, optimiser):
    twin = optimiser.removeprefix("paged_")
    paged, plain = (
        train(tmp_path / name, f"model.name={wide}", f"optim.name={name}")
        for name in (optimiser, twin)
    )
    assert (adapter(paged) - adapter(plain)).norm() < 0.01 * adapter(plain, only="lora_B").norm()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.slow
def test_nf4_under_ddp_trains_as_alone(train, wide, tmp_path, device):
    qlora = [f"model.name={wide}", "model.quantization=nf4", "optim.name=adamw_8bit"]
    qlora.append(f"trainer.accelerator={device}")
    alone = train(tmp_path / "alone", *qlora, "trainer.devices=1")
    ranks = train(
        tmp_path / "ddp",
        *qlora,
        "trainer=ddp",
        f"trainer.devices={2 if device == 'cpu' else 'auto'}",
    )
    assert (adapter(ranks) - adapter(alone)).norm() < 0.01 * adapter(alone, only="lora_B").norm()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.quantization=nf4 model.lora=null", "needs model.lora"),
        ("model.quantization=nf4 trainer=fsdp", "use trainer=ddp"),
        ("optim.name=adamw_8bit trainer=fsdp", "use adamw"),
        ("model.quantization=int4", "model.quantization: Invalid enum"),
        ("trainer.num_nodes=2", "needs torchrun, srun"),
    ],
)
def test_what_cannot_work_is_refused_before_a_model_is_looked_for(
    train, tmp_path, overrides, message
):
    with pytest.raises(SystemExit, match=message):
        train(tmp_path / "run", "model.name=./nowhere", *overrides.split())
    assert not (tmp_path / "run").exists()
