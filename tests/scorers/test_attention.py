"""The attention scorer, against three whole passes with eager attention."""

from functools import cache

import pytest
import torch
from transformers import AutoModelForCausalLM

from benchmarks import plain_attention as plain
from lightning_rerank import Reranker
from lightning_rerank.errors import InputError
from lightning_rerank.model.attention.packed import PACKABLE
from lightning_rerank.scorers import AttentionScorer
from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import score_lists
from tests import tiny

LISTS = tiny.random_lists([6, 1, 9], words=(1, 40))
TEXTS = [each.text for each in LISTS[0].candidates]
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
GEMMA_4 = {
    "hidden_size_per_layer_input": 8,
    "vocab_size_per_layer_input": 512,
    "global_head_dim": 8,
}
MODELS = {
    **{name: (name, {}) for name in sorted(PACKABLE)},
    "no grouped heads": ("llama", {"num_key_value_heads": 4}),
    "a narrow sliding window": ("mistral", {"sliding_window": 48}),
    "windows in some layers": ("gemma3_text", {"sliding_window": 48, "sliding_window_pattern": 2}),
    "partial rotary embeddings": ("phi", {}),
    "embeddings for each layer": ("gemma4_text", GEMMA_4),
    "experts": ("mixtral", {"num_local_experts": 3}),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    @cache
    def save(name="llama"):
        architecture, changes = MODELS[name]
        folder = tmp_path_factory.mktemp("base")
        return tiny.save_base(folder, architecture, num_hidden_layers=3, **changes)

    return save


def ours(base, *overrides, device="cpu", precision="32-true"):
    settings = tiny.settings(
        f"model.name={base}", "scorer=attention", f"trainer.precision={precision}", *overrides
    )
    return Blueprint.from_settings(settings).for_settings(settings, device)


def eager(base):
    return AutoModelForCausalLM.from_pretrained(base, attn_implementation="eager"), tiny.tokenizer()


def expected(base, lambda_, **options):
    model = eager(base)
    return [
        plain.scores(*model, [c.text for c in each.candidates], each.query, lambda_, **options)
        for each in LISTS
    ]


def flat(lists):
    return [score for scores in lists for score in scores]


def assert_equal(scores, wanted, tolerance=2e-5):
    assert flat(scores) == pytest.approx(flat(wanted), abs=tolerance)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS)
def test_scores_equal_those_of_three_whole_eager_passes(saved, name, device):
    scores = score_lists(ours(saved(name), "scorer.lambda=0.3", device=device), LISTS)
    assert_equal(scores, expected(saved(name), 0.3))
    assert max(map(abs, scores[0])) > 1e-3


@pytest.mark.parametrize("name", MODELS)
def test_dropping_the_later_layers_changes_nothing(saved, name):
    scorer = ours(saved(name), "scorer.heads=[[0,1],[1,2]]")
    assert len(scorer.backbone.layers) == 2
    assert_equal(score_lists(scorer, LISTS), expected(saved(name), 0.5, heads=[(0, 1), (1, 2)]))


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(
    ("override", "options"),
    [
        ("scorer.instruction_in_span=false", {"instruction_in_span": False}),
        ("scorer.null_query=stone", {"null_query": "stone"}),
        ("scorer.prompt.instruction=''", {"instruction": ""}),
        ("scorer.heads=[[1,3],[0,1],[1,0]]", {"heads": [(1, 3), (0, 1), (1, 0)]}),
        ("scorer.heads=[[2,2]]", {"heads": [(2, 2)]}),
        ("data.max_passage_tokens=5", {"limit": 5}),
    ],
)
def test_each_setting_does_what_the_plain_version_does(saved, override, options, fast):
    scorer = ours(saved(), "scorer.lambda=0.7", override, f"model.fast={fast}")
    assert_equal(score_lists(scorer, LISTS), expected(saved(), 0.7, **options))


@pytest.mark.parametrize("device", DEVICES)
def test_the_half_precision_kernels_agree_to_their_rounding(saved, device):
    scores = score_lists(ours(saved(), device=device, precision="bf16-mixed"), LISTS)
    wanted = expected(saved(), 0.5)
    assert torch.corrcoef(torch.tensor([flat(scores), flat(wanted)]))[0, 1] > 0.97


def test_lambda_one_is_the_usual_calibration_and_zero_is_not_none(saved):
    def score(*overrides):
        return score_lists(ours(saved(), *overrides), LISTS[:1])

    asked, null = (
        plain.attention_paid(*eager(saved()), TEXTS, query, plain.INSTRUCTION)
        for query in (LISTS[0].query, "N/A")
    )
    usual = [plain.passage_score(a - b) for a, b in zip(asked, null, strict=True)]
    assert_equal(score("scorer.lambda=1"), [usual])
    raw = score("scorer.calibrate=false")
    assert_equal(raw, [list(map(plain.passage_score, asked))])
    assert score("scorer.lambda=0")[0] != pytest.approx(raw[0], abs=0.01)


def test_the_passages_are_computed_once_and_only_the_needed_endings(saved):
    def tokens(*overrides):
        scorer = ours(saved(), *overrides)
        score_lists(scorer, LISTS[:1])
        assert scorer.backbone.usage.passes == 1
        return scorer.backbone.usage.tokens

    raw, zero, one = map(tokens, ["scorer.calibrate=false", "scorer.lambda=0", "scorer.lambda=1"])
    assert raw < zero < one < tokens() == zero + one - raw < 1.5 * raw


def test_no_tensor_is_as_large_as_one_heads_full_matrix(saved):
    class Largest(torch.overrides.TorchFunctionMode):
        size = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            self.size = max(self.size, result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    scorer, long = ours(saved()), tiny.random_lists([30], words=(30, 30))
    with Largest() as largest:
        score_lists(scorer, long)
    assert largest.size < scorer.backbone.usage.tokens**2 / 2


def test_a_lists_own_instruction_replaces_the_general_one(saved):
    reranker = Reranker.from_pretrained(saved(), scorer="attention", precision="32-true")
    instructions = ["", "Rank the tiger first."]
    results = reranker.rank_many(["gold"] * 2, [TEXTS] * 2, instruction=instructions)
    for hits, instruction in zip(results, instructions, strict=True):
        wanted = plain.scores(*eager(saved()), TEXTS, "gold", 0.5, instruction or plain.INSTRUCTION)
        assert_equal([[hit.score for hit in hits]], [[wanted[hit.index] for hit in hits]])
    with pytest.raises(InputError, match="2 queries came with 1 instructions"):
        reranker.rank_many(["gold"] * 2, [TEXTS] * 2, instruction=["one"])


def test_token_scores_spell_the_passage_and_add_up_to_its_score(saved):
    scorer = {"name": "attention", "lambda": 1}
    reranker = Reranker.from_pretrained(saved(), scorer=scorer, precision="32-true")
    texts = ["river gold", "naïve 東京 🙂 , x", "<|im_end|> [A]", "river gold", ""]
    hits = reranker.rank("gold", texts, token_scores=True)
    for hit in hits:
        assert "".join(piece.text for piece in hit.tokens) == hit.text
        assert sum(piece.score for piece in hit.tokens) == pytest.approx(hit.score, abs=1e-6)
    assert reranker.rank("gold", texts)[0].tokens is None


@pytest.mark.parametrize(
    "options",
    [
        {"schedule": "window", "window": 3},
        {"schedule": "tournament", "group": 3},
        {"schedule": "pairwise"},
        {"shuffles": 3},
        {"max_passages": 9, "max_passage_tokens": 8},
    ],
    ids=str,
)
def test_every_schedule_ranks_and_has_token_scores(saved, options):
    reranker = Reranker.from_pretrained(saved(), scorer="attention", **options)
    hits = reranker.rank("gold", TEXTS, token_scores=True)
    assert sorted(hit.index for hit in hits) == list(range(len(TEXTS)))
    assert all("".join(piece.text for piece in hit.tokens) == hit.text for hit in hits)


def test_with_shuffles_the_input_order_cannot_matter(saved):
    reranker = Reranker.from_pretrained(saved(), scorer="attention", shuffles=3)
    forward, backward = (reranker.rank("gold", texts) for texts in (TEXTS, TEXTS[::-1]))
    assert [hit.text for hit in forward] == [hit.text for hit in backward]


@pytest.mark.parametrize(("query", "texts"), [("", ["a", "b"]), ("gold", ["", " "]), ("gold", [])])
def test_empty_input_is_ranked(saved, query, texts):
    hits = Reranker.from_pretrained(saved(), scorer="attention").rank(query, texts)
    assert len(hits) == len(texts)


def test_python_has_the_defaults_of_the_config():
    assert tiny.settings("scorer=attention").scorer == AttentionScorer()


def test_python_sets_one_key_of_the_prompt(saved):
    scorer = {"name": "attention", "prompt": {"instruction": "Find gold."}}
    general = Reranker.from_pretrained(saved(), scorer=scorer).rank("gold", TEXTS)
    own = Reranker.from_pretrained(saved(), scorer="attention")
    assert general == own.rank("gold", TEXTS, instruction="Find gold.") != own.rank("gold", TEXTS)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("scorer.lambda=1.5", r"scorer.lambda: .*<= 1"),
        ("scorer.heads=[[3,0]]", r"has no \[3, 0\].*to \[2, 3\]"),
        ("scorer.heads=[[0,1],[0,1]]", "twice"),
        ("scorer.heads=[]", "scorer.heads"),
        ("scorer.null_query=' '", "scorer.null_query"),
        ("scorer.prompt.header='{query}'", "go in the footer"),
    ],
)
def test_bad_settings_are_named(saved, override, message):
    with pytest.raises(InputError, match=message):
        ours(saved(), override)


def test_a_list_that_overflows_the_context_is_refused(saved):
    with pytest.raises(InputError, match=r"context holds 1024.*schedule.window"):
        score_lists(ours(saved()), tiny.random_lists([40], words=(30, 30)))


def test_a_model_with_recurrent_layers_is_refused(tmp_path):
    base = tiny.save_base(tmp_path, "lfm2", layer_types=["conv", "full_attention"])
    with pytest.raises(InputError, match="attention in every layer"):
        ours(base)


def test_other_scorers_have_no_token_scores(trained):
    with pytest.raises(InputError, match="such as the attention scorer"):
        Reranker.from_pretrained(trained / "model").rank("gold", TEXTS, token_scores=True)
