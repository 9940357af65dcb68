import random

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lightning_rerank.scorers.blueprint import Blueprint
from lightning_rerank.scorers.scorer import score_lists
from tests import tiny

LISTS = tiny.random_lists([5, 2, 9])
variants = pytest.mark.parametrize("linked", [False, True])


def scorer_of(base, *overrides, precision="32-true", **options):
    blueprint = Blueprint.from_settings(tiny.settings(f"model.name={base}", *overrides))
    return blueprint.for_inference("cpu", precision, **options)


def test_a_learned_bracket_joins_the_lm_term_and_leaves_the_scores(base):
    given, learned = scorer_of(base), scorer_of(base, "scorer.learn_bracket=true")
    lists = [*LISTS, tiny.ranking(["a", "b"], [0, 0])]
    old, new = ([s.encode(x, with_answer=True) for x in lists] for s in (given, learned))
    assert new[0].answer == (*tiny.tokenizer().encode("["), *old[0].answer)
    torch.testing.assert_close(learned.score(new).values, given.score(old).values)


@pytest.mark.parametrize("letters", ["before", "after"])
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma", "gemma2", "gpt2"])
def test_first_scores_and_lm_term_are_the_models_own(tmp_path, architecture, letters):
    scorer = scorer_of(tiny.save_base(tmp_path, architecture), f"scorer.letters={letters}")
    plain = tiny.model(architecture)
    prompts = [scorer.encode(ranking, with_answer=True) for ranking in LISTS]
    training, inference, losses = scorer.score(prompts), score_lists(scorer, LISTS), []
    for number, prompt in enumerate(prompts):
        ids = torch.tensor([prompt.tokens + prompt.answer])
        output = plain(
            ids, labels=ids.where(torch.arange(ids.shape[1]) >= len(prompt.tokens), -100)
        )
        letter_ids = tiny.tokenizer().convert_tokens_to_ids(list("ABCDEFGHI"[: prompt.size]))
        expected = output.logits[0, len(prompt.tokens) - 1, letter_ids].tolist()
        assert inference[number] == pytest.approx(expected, abs=1e-4)
        assert training.values[number, : prompt.size].tolist() == pytest.approx(expected, abs=1e-4)
        losses.append(output.loss.item() if prompt.answer else 0.0)
    assert training.answer_loss.item() == pytest.approx(sum(losses) / len(losses), abs=1e-4)


@pytest.mark.parametrize("tokens_per_pass", [40, 4096])
@pytest.mark.parametrize("fast", [True, False])
def test_a_set_score_is_yes_minus_no_after_the_passage_alone(base, fast, tokens_per_pass):
    scorer = scorer_of(
        base, "scorer=set", "scorer.linked=false", fast=fast, tokens_per_pass=tokens_per_pass
    )
    plain, (yes, no) = tiny.model(), tiny.tokenizer().encode(" yes no")
    for ranking, scores in zip(LISTS, score_lists(scorer, LISTS), strict=True):
        prompt = scorer.encode(ranking)
        logits = [
            plain(torch.tensor([prompt.tokens + block])).logits[0, -1] for block in prompt.blocks
        ]
        assert scores == pytest.approx([(each[yes] - each[no]).item() for each in logits], abs=1e-4)


@variants
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_input_order_does_not_move_set_scores_at_all(base, precision, linked):
    scorer = scorer_of(base, "scorer=set", f"scorer.linked={linked}", precision=precision)
    (ranking,) = tiny.random_lists([200])
    order = random.Random(0).sample(range(200), 200)
    (scores,), (permuted,) = (
        score_lists(scorer, [ranking]),
        score_lists(scorer, [ranking.take(order)]),
    )
    assert len(set(scores)) > 150
    assert permuted == [scores[index] for index in order]


@variants
def test_only_linked_readouts_depend_on_the_other_passages(base, linked):
    scorer = scorer_of(base, "scorer=set", f"scorer.linked={linked}")
    whole, fewer = score_lists(scorer, [LISTS[0], LISTS[0].top(3)])
    assert (fewer != pytest.approx(whole[:3], abs=1e-4)) == linked


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


@variants
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_no_tensor_of_the_set_scorer_grows_faster_than_the_list(base, precision, linked):
    scorer = scorer_of(base, "scorer=set", f"scorer.linked={linked}", precision=precision)
    sizes = []
    for count in (30, 300):
        with LargestTensor() as largest:
            scorer.score([scorer.encode(tiny.random_lists([count], words=(20, 20))[0])])
        sizes.append(largest.size)
    assert 5 * sizes[0] < sizes[1] <= 10 * sizes[0]
