"""Every path through the backbone, against the model's own plain forward pass."""

import copy

import pytest
import torch
from peft.tuners.lora import LoraLayer

from lightning_rerank.errors import InputError
from lightning_rerank.model.attention import blocks, sequences
from lightning_rerank.model.attention.packed import PACKABLE, PACKED
from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.fused import layers
from lightning_rerank.model.fused.linear import FrozenLinear
from lightning_rerank.model.hardware import Hardware
from lightning_rerank.model.lora import add_lora
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.settings.run import LoraSettings
from tests import tiny

FP32 = Hardware.choose("cpu", "32-true")
READ = [5, 9, 300]
UNPACKABLE = {
    "soft caps": ("gemma2", {"final_logit_softcapping": 2.0, "attn_logit_softcapping": 1.0}),
    "a narrow sliding window": ("mistral", {"sliding_window": 16}),
    "a logit scale": ("cohere", {"logit_scale": 0.25}),
    "recurrent layers": ("mamba", {"state_size": 4}),
    "a head with a bias": ("phi", {}),
}


def tokens(length, seed):
    return tuple(
        torch.randint(2, 512, (length,), generator=torch.Generator().manual_seed(seed)).tolist()
    )


SEQUENCES = [
    Prompt(3, tokens(301, 0), answer=tokens(5, 1)),
    Prompt(3, tokens(7, 2)),
    Prompt(3, tokens(127, 3), answer=tokens(4, 4)),
]
BLOCKS = [
    Prompt(4, tokens(21, 5), blocks=[tokens(length, length) for length in (1, 70, 32, 9)]),
    Prompt(2, tokens(40, 6), blocks=[tokens(length, length) for length in (33, 5)]),
]
LINKED = [prompt._replace(linked=True) for prompt in BLOCKS]
both_layouts = pytest.mark.parametrize("prompts", [SEQUENCES, BLOCKS], ids=["sequences", "blocks"])


def with_lora(model, dropout=0.0, targets="all-linear"):
    adapted = add_lora(model, LoraSettings(r=4, alpha=12, dropout=dropout, target_modules=targets))
    for module in adapted.modules():
        if isinstance(module, LoraLayer):
            torch.nn.init.normal_(module.lora_B["default"].weight, std=0.05)
    return adapted.eval()


def plain_logits(model, prompts):
    """Each sequence or block on its own, with nothing of ours in the way."""
    rows = []
    for prompt in prompts:
        if prompt.linked:
            rows.append(dense_linked_logits(model, prompt))
            continue
        for block in prompt.blocks or [()]:
            ids = torch.tensor([prompt.inputs + block], device=model.device)
            rows.append(model(input_ids=ids).logits[0, len(prompt.tokens) + len(block) - 1 :])
    return torch.cat(rows)


def dense_linked_logits(model, prompt):
    start = len(prompt.tokens)
    owner = torch.tensor([-1] * start + [i for i, block in enumerate(prompt.blocks) for _ in block])
    positions = [*range(start), *(start + i for block in prompt.blocks for i in range(len(block)))]
    ends = start - 1 + torch.tensor([len(block) for block in prompt.blocks]).cumsum(0)
    visible = ((owner[:, None] == owner) | (owner == -1)).tril()
    visible[ends[:, None], ends] = True
    inputs = {
        "input_ids": torch.tensor([sum(prompt.blocks, prompt.tokens)]),
        "position_ids": torch.tensor([positions]),
        "attention_mask": torch.where(visible, 0.0, -torch.inf)[None, None],
    }
    return model(**{name: each.to(model.device) for name, each in inputs.items()}).logits[0, ends]


def gradient(model, logits):
    weights = torch.randn(logits.shape, generator=torch.Generator().manual_seed(0))
    (logits * weights.to(logits.device)).sum().backward()
    return torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad])


def relative_error(actual, expected):
    return ((actual.cpu() - expected.cpu()).norm() / expected.norm()).item()


def assert_equals_plain(model, prompts, hardware=FP32, tolerance=1e-4, **options):
    reference = copy.deepcopy(model)
    expected = plain_logits(reference, prompts)
    backbone = Backbone(model, hardware, **options).train()
    with torch.no_grad():
        assert relative_error(backbone(prompts, READ), expected[:, READ]) < tolerance
    logits = backbone(prompts, READ, vocabulary=True)
    assert logits.dtype == torch.float32
    assert relative_error(logits, expected) < tolerance
    assert relative_error(gradient(model, logits), gradient(reference, expected)) < tolerance
    return backbone, expected


@pytest.mark.parametrize("smallest", [1e-6, 0.0])
def test_norms_with_any_weights_give_the_plain_gradients(smallest):
    model = tiny.model()
    for name, weight in model.named_parameters():
        if "norm" in name:
            torch.nn.init.normal_(weight).data[0] = smallest
    assert_equals_plain(with_lora(model), SEQUENCES)


@pytest.fixture
def products_in_fp32(monkeypatch):
    """Takes the kernels that bf16 takes, in a precision that shows any error."""
    for module in (blocks, sequences):
        monkeypatch.setattr(module, "prefers_products", lambda _: True)
    monkeypatch.setattr(layers._Recomputation, "recomputes", lambda *_: True)


@both_layouts
@pytest.mark.parametrize("architecture", sorted(PACKABLE))
def test_packed_logits_and_gradients_equal_the_plain_ones(architecture, prompts):
    changes = {"logits_scaling": 4.0} if architecture == "granite" else {}
    model = with_lora(tiny.model(architecture, **changes))
    backbone, expected = assert_equals_plain(model, prompts)
    assert model.config._attn_implementation == PACKED
    backbone.eval().freeze()
    assert not any(isinstance(module, LoraLayer) for module in model.modules())
    with torch.no_grad():
        assert relative_error(backbone(prompts, READ), expected[:, READ]) < 1e-4


@pytest.mark.usefixtures("products_in_fp32")
@pytest.mark.parametrize(
    "prompts", [SEQUENCES, BLOCKS, LINKED], ids=["sequences", "blocks", "linked"]
)
@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_product_kernels_equal_the_plain_pass(architecture, checkpointing, prompts):
    assert_equals_plain(with_lora(tiny.model(architecture)), prompts, checkpointing=checkpointing)


@both_layouts
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma", "gpt2"])
def test_the_padded_path_equals_the_plain_pass(architecture, prompts):
    model = with_lora(tiny.model(architecture))
    assert_equals_plain(model, prompts, fast=False)
    assert model.config._attn_implementation != PACKED


@both_layouts
@pytest.mark.parametrize("trait", UNPACKABLE)
def test_other_models_take_the_padded_path_by_themselves(trait, prompts):
    architecture, changes = UNPACKABLE[trait]
    model = tiny.model(architecture, **changes)
    assert_equals_plain(model, prompts)
    assert model.config._attn_implementation != PACKED


def test_a_sliding_window_model_packs_only_what_its_window_holds():
    model = with_lora(tiny.model("mistral", sliding_window=200))
    reference = copy.deepcopy(model)
    backbone = Backbone(model, FP32)
    for prompts, packed in ((SEQUENCES[1:], True), (SEQUENCES, False), (BLOCKS, True)):
        expected = plain_logits(reference, prompts)[:, READ]
        assert relative_error(backbone(prompts, READ), expected) < 1e-4
        assert (model.config._attn_implementation == PACKED) == packed


def test_linked_readouts_are_refused_where_they_would_be_ignored():
    with pytest.raises(InputError, match="linked"):
        Backbone(tiny.model(), FP32, fast=False)(LINKED, READ)


@both_layouts
@pytest.mark.parametrize("targets", [None, ["q_proj", "v_proj"]], ids=["full", "some layers"])
def test_other_trainable_weights_get_the_plain_gradients(targets, prompts):
    model = with_lora(tiny.model(), targets=targets) if targets else tiny.model()
    assert_equals_plain(model, prompts)


@pytest.mark.parametrize(
    "prompts", [SEQUENCES, BLOCKS, LINKED], ids=["sequences", "blocks", "linked"]
)
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_each_device_and_precision_is_close_to_fp32(device, precision, prompts):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if (device, precision) == ("cpu", "16-mixed"):
        pytest.skip("fp16 is for GPUs")
    model = with_lora(tiny.model(head_dim=64, initializer_range=0.05))
    hardware = Hardware.choose(device, precision)
    assert_equals_plain(model, prompts, hardware, tolerance=0.03)


@both_layouts
def test_recomputing_draws_the_same_dropout(prompts):
    gradients = []
    for setting in (False, True):
        model = with_lora(tiny.model("gpt2", attn_pdrop=0.2, resid_pdrop=0.2), dropout=0.2)
        backbone = Backbone(model, FP32, checkpointing=setting).train()
        gradients.append(gradient(model, backbone(prompts, READ)))
    assert relative_error(*gradients) < 1e-5


@pytest.mark.parametrize(
    "prompts", [SEQUENCES, BLOCKS, LINKED], ids=["sequences", "blocks", "linked"]
)
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_packed_lists_do_not_affect_one_another(precision, prompts):
    backbone = Backbone(tiny.model(), Hardware.choose("cpu", precision))
    first, *rest = prompts
    changed = first._replace(tokens=tokens(len(first.tokens), 99))
    before, after = backbone(prompts, READ), backbone([changed, *rest], READ)
    own_rows = len(first.blocks or first.answer)
    assert not torch.equal(before[:own_rows], after[:own_rows])
    assert torch.equal(before[own_rows:], after[own_rows:])


@pytest.mark.parametrize(("size", "merges"), [(1.0, True), (1e-3, False)])
def test_an_update_is_merged_only_where_bf16_can_hold_it(size, merges):
    model = with_lora(tiny.model().bfloat16())
    for name, weight in model.named_parameters():
        weight.data *= size if "lora_B" in name else 1
    backbone = Backbone(model, Hardware.choose("cpu", "bf16-mixed"))
    before = list(model.modules())
    with backbone.frozen():
        assert sum(isinstance(each, FrozenLinear) for each in model.modules()) == 14 * merges
    assert list(model.modules()) == before


def test_scores_are_read_in_fp32_from_a_bf16_model():
    backbone = Backbone(tiny.model().bfloat16(), Hardware.choose("cpu", "bf16-mixed"))
    for vocabulary, columns in ((False, slice(None)), (True, READ)):
        logits = backbone(SEQUENCES, READ, vocabulary=vocabulary)[:, columns]
        assert (logits != logits.bfloat16().float()).all()


@pytest.mark.parametrize("fast", [True, False])
def test_passes_hold_each_prompt_once_and_keep_to_the_budget(fast):
    prompts = [Prompt(1, (0,) * length) for length in (10, 500, 90, 40, 100, 60, 10)]
    passes = list(Backbone(tiny.model(), FP32, fast=fast, tokens_per_pass=200).passes(prompts))
    assert sorted(index for indices in passes for index in indices) == list(range(len(prompts)))
    assert passes[0] == [1]
    assert len(passes) == (3 if fast else 4)
    for lengths in ([prompts[index].length for index in indices] for indices in passes[1:]):
        assert (sum(lengths) if fast else max(lengths) * len(lengths)) <= 200


@pytest.mark.parametrize("fast", [True, False])
def test_neftune_scales_with_each_prompts_own_length_and_only_in_training(fast):
    backbone = Backbone(tiny.model(), FP32, fast=fast, neftune_alpha=5.0)
    seen = []
    backbone.model.model.layers[0].register_forward_pre_hook(lambda _, args: seen.append(args[0]))
    prompts = [Prompt(1, tokens(16, 0)), Prompt(1, tokens(256, 1))]
    for training in (False, False, True):
        backbone.train(training)(prompts, READ)
    assert torch.equal(seen[0], seen[1])
    noise = (seen[2] - seen[0]).flatten(0, 1).abs()
    assert noise[:16].max().item() == pytest.approx(5 / (16 * 32) ** 0.5, rel=0.02)
    assert noise[32 if fast else 256 :][:200].max().item() == pytest.approx(
        5 / (256 * 32) ** 0.5, rel=0.02
    )
