import numpy as np
import pytest
import torch

from lightning_rerank.model.usage import Usage
from lightning_rerank.scorers.scorer import candidate_states, score_lists
from tests import tiny
from tests.scorers.test_scorers import LISTS, scorer_of

paths = pytest.mark.parametrize("fast", [True, False])


@torch.no_grad()
def plain_states(tokens):
    return tiny.model().model(torch.tensor([tokens])).last_hidden_state[0].numpy()


@paths
@pytest.mark.parametrize("layout", ["scorer.letters=before", "scorer.letters=after"])
def test_a_listed_candidates_state_is_the_models_own_where_its_line_ends(base, layout, fast):
    wording = ["scorer.prompt.chat=false", "scorer.prompt.header='{query}:'"]
    scorer = scorer_of(base, layout, *wording, fast=fast)
    lists = [*LISTS, tiny.ranking([]), LISTS[0].top(1)]
    (newline,) = tiny.tokenizer().encode("\n")
    for ranking, states in zip(lists, candidate_states(scorer, lists), strict=True):
        tokens = scorer.encode(ranking).tokens
        ends = [place for place, token in enumerate(tokens) if token == newline][: len(ranking)]
        np.testing.assert_allclose(states, plain_states(tokens)[ends], atol=1e-4, strict=True)


@paths
def test_a_set_candidates_state_is_the_models_own_at_its_readout(base, fast):
    scorer = scorer_of(base, "scorer=set", fast=fast)
    for ranking, states in zip(LISTS, candidate_states(scorer, LISTS), strict=True):
        prompt = scorer.encode(ranking)
        expected = [plain_states(prompt.tokens + block)[-1] for block in prompt.blocks]
        np.testing.assert_allclose(states, expected, atol=1e-4)


def test_half_precision_computes_every_state_that_is_read(base):
    exact, rounded = (
        candidate_states(scorer_of(base, precision=precision), LISTS)[2]
        for precision in ("32-true", "bf16-mixed")
    )
    assert (np.linalg.norm(rounded - exact, axis=1) < 0.15 * np.linalg.norm(exact, axis=1)).all()


@paths
@pytest.mark.parametrize("name", ["first", "set"])
def test_usage_counts_passes_and_real_tokens(base, name, fast):
    scorer = scorer_of(base, f"scorer={name}", fast=fast, tokens_per_pass=4096)
    score_lists(scorer, LISTS[:1])
    before = scorer.backbone.usage
    score_lists(scorer, LISTS)
    prompts = [scorer.encode(ranking) for ranking in LISTS]
    # Padded, each block repeats the prefix.
    repeated = 0 if fast else sum(len(p.tokens) * len(p.blocks[1:]) for p in prompts)
    tokens = sum(prompt.length for prompt in prompts) + repeated
    assert scorer.backbone.usage - before == Usage(passes=1, tokens=tokens)
