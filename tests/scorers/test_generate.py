import json
from itertools import permutations
from statistics import fmean

import pytest
import torch

from lightning_rerank import Reranker
from lightning_rerank.errors import InputError, NonFiniteError
from lightning_rerank.model.decoding import decode
from lightning_rerank.model.usage import Usage
from lightning_rerank.prompt.builder import PromptBuilder, chat_frame
from lightning_rerank.prompt.tokens import TextEncoder
from lightning_rerank.scorers.generate import read_reply
from lightning_rerank.scorers.scorer import score_lists
from tests import tiny
from tests.runs import adapter, logged, metrics
from tests.scorers.test_scorers import LISTS, scorer_of

GENERATE = "scorer=generate"


def layout(*overrides, kind="bytes", context=None):
    scorer, tokenizer = tiny.settings(GENERATE, *overrides).scorer, tiny.tokenizer(kind)
    frame = chat_frame(tokenizer, scorer.prompt)
    template = PromptBuilder(TextEncoder(tokenizer), scorer.prompt, frame, 128, context)
    return scorer.bound(builder=template)


@pytest.mark.parametrize("kind", ["bytes", "merging", "uneven"])
def test_the_answer_is_the_whole_order_and_the_end_of_the_turn(kind):
    ranking = tiny.ranking(list("wxyz"), [1, 3, 0, 2])
    answer = layout(kind=kind).encode(ranking, with_answer=True).answer
    assert list(answer) == tiny.tokenizer(kind).encode("[B] > [D] > [A] > [C]<|im_end|>")


def test_numbers_go_past_the_alphabet_and_are_escaped_in_passages():
    prompt = layout("scorer.identifiers=numbers").encode(tiny.ranking(["see [2], [B]"] * 30))
    assert "see (2), [B] [30]\n" in tiny.tokenizer().decode(prompt.tokens)


def test_the_context_must_hold_the_reply_too():
    ranking = tiny.ranking(["river"] * 9)
    tight = layout(context=layout().encode(ranking).length + 20)
    with pytest.raises(InputError, match="context holds"):
        tight.check([ranking], width=9)


def test_ties_are_not_written_in_input_order():
    ranking, listing = tiny.ranking(list("uvwxyz"), [1, 1, 1, 0, 0, 0]), layout()

    def answer_texts(shown):
        answer = listing.encode(shown, with_answer=True).answer[:-1]
        reply = read_reply(tiny.tokenizer().decode(answer), 6, listing.names)
        assert not reply.repaired
        return [shown.candidates[index].text for index in reply.named]

    assert answer_texts(ranking) == answer_texts(ranking.take(range(5, -1, -1)))


def plain_loss(prompt):
    ids = torch.tensor([prompt.tokens + prompt.answer])
    labels = ids.where(torch.arange(ids.shape[1]) >= len(prompt.tokens), -100)
    return tiny.model()(ids, labels=labels).loss.item()


def test_the_loss_on_ties_is_on_average_the_lm_loss_of_all_their_orders(base):
    scorer = scorer_of(base, GENERATE, "scorer.identifiers=numbers")
    tied = [0, 1, 9, 10]  # "1", "10" and "11" start with the same token.
    tokens = scorer.encode(tiny.ranking(["x"] * 11)).tokens
    others = [[index] for index in range(11) if index not in tied]
    soft, strict = (
        [scorer.with_ending(11, tokens, others + grades(order)) for order in permutations(tied)]
        for grades in (lambda order: [order], lambda order: [[index] for index in order])
    )
    losses = [scorer.score([prompt]).answer_loss.item() for prompt in soft]
    expected = list(map(plain_loss, strict))
    assert fmean(losses) == pytest.approx(fmean(expected), abs=1e-4)
    assert losses != pytest.approx(expected, abs=1e-3)
    assert scorer.score(strict[:2]).answer_loss.item() == pytest.approx(
        fmean(expected[:2]), abs=1e-4
    )


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("llama", {}),
        ("gpt2", {}),
        ("gemma2", {}),
        ("mistral", {"sliding_window": 16}),
        ("mamba", {"state_size": 4}),
    ],
)
def test_batched_cached_decoding_equals_transformers_generate(tmp_path, architecture, changes):
    scorer = scorer_of(tiny.save_base(tmp_path, architecture, **changes), GENERATE)
    plain, prompts = tiny.model(architecture, **changes), list(map(scorer.encode, LISTS))

    def generated(prompt, stop):
        ids = torch.tensor([prompt.tokens])
        options = {"max_new_tokens": prompt.to_write, "eos_token_id": stop, "pad_token_id": 511}
        output = plain.generate(ids, attention_mask=torch.ones_like(ids), **options)
        return output[0, ids.shape[1] :].tolist()

    stop = generated(prompts[0], 511)[5]
    expected = [generated(prompt, stop) for prompt in prompts]
    written = decode(scorer.backbone, prompts, {stop}, scorer.tokens)
    assert written == [tuple(token for token in each if token != stop) for each in expected]
    tokens = sum(p.length + len(each) - 1 for p, each in zip(prompts, expected, strict=True))
    assert scorer.backbone.usage == Usage(max(map(len, expected)), tokens)


def test_an_untrained_models_replies_all_count_as_repairs(base):
    scorer = scorer_of(base, GENERATE)
    assert list(map(len, score_lists(scorer, LISTS))) == [5, 2, 9]
    assert (scorer.backbone.usage.replies, scorer.backbone.usage.repairs) == (3, 3)


def test_logits_that_are_not_finite_are_not_repaired_away(base):
    scorer = scorer_of(base, GENERATE)
    scorer.backbone.model.get_input_embeddings().weight.fill_(torch.nan)
    with pytest.raises(NonFiniteError):
        score_lists(scorer, LISTS)


def test_a_model_without_a_kv_cache_is_refused(tmp_path):
    scorer = scorer_of(tiny.save_base(tmp_path, "openai-gpt"), GENERATE)
    with pytest.raises(InputError, match="needs a model with a KV cache"):
        score_lists(scorer, LISTS[1:2])


def test_a_list_of_ties_gives_a_zero_that_stays_in_the_graph(base):
    scorer = scorer_of(base, GENERATE)
    scorer.backbone.model.get_output_embeddings().requires_grad_()
    prompt = scorer.encode(tiny.ranking(["a", "b"], [1, 1]), with_answer=True)
    loss = scorer.score([prompt]).answer_loss
    assert (loss.item(), loss.requires_grad) == (0, True)


@pytest.fixture(scope="module")
def learned(train, tmp_path_factory):
    short = [
        "scorer.prompt.chat=false",
        "scorer.prompt.header=''",
        "scorer.prompt.footer='{query}'",
    ]
    steps = ["trainer.max_steps=300", "data.lists_per_step=8", "validate_every=300"]
    options = [GENERATE, "loss=listnet", "model.lora=null", "optim.lr=0.005", *short, *steps]
    return train(tmp_path_factory.mktemp("learned"), *options)


def test_a_tiny_model_learns_to_write_the_gold_order(learned, gold):
    assert metrics(learned)["reranked_shuffled"]["nDCG@10"] > 0.95
    reranker = Reranker.from_pretrained(learned / "model")
    records = [json.loads(line) for line in (gold / "val.jsonl").read_text().splitlines()]
    texts = [[candidate["text"] for candidate in each["candidates"]] for each in records]
    results = reranker.rank_many([each["query"] for each in records], texts)
    assert [hit.score for hit in results[0]] == [None] * 4
    usage = reranker.scorer.backbone.usage
    assert usage.repairs < usage.replies / 4


@pytest.mark.parametrize("schedule", ["auto", "tournament", "pairwise"])
def test_every_schedule_runs_on_written_orders(learned, schedule):
    reranker = Reranker.from_pretrained(learned / "model", schedule=schedule, settle=1)
    texts = [f"{word} {'gold' if word == 'piano' else 'stone'}" for word in tiny.WORDS[:7]]
    hits = reranker.rank("river cloud lemon", texts)
    assert sorted(hit.index for hit in hits) == list(range(7))
    assert schedule != "auto" or hits[0].text == "piano gold"  # It has only seen lists of four.


@pytest.mark.slow
def test_two_sharded_ranks_train_and_decode_as_one(train, gold, tmp_path):
    options = [GENERATE, f"data.val={gold / 'uneven.jsonl'}", "data.val_limit=3"]
    options += ["model.tokens_per_pass=40", "validate_every=3", "depth=4", "optim.lr=0.002"]
    one = train(tmp_path / "one", *options)
    two = train(tmp_path / "two", *options, "trainer=fsdp", "trainer.devices=2")
    assert (adapter(two) - adapter(one)).norm() < 0.001 * adapter(one, only="lora_B").norm()
    assert logged(two, "train/loss") == pytest.approx(logged(one, "train/lm"), rel=1e-4)
    assert (two / "validation.trec").read_text() == (one / "validation.trec").read_text()
