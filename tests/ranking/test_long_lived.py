"""A `Reranker` in a service: it runs for long, gets any input, and is shared by threads."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from lightning_rerank import Reranker
from lightning_rerank.errors import InputError
from lightning_rerank.prompt import tokens
from lightning_rerank.ranking import documents
from tests import tiny


@pytest.mark.parametrize("max_passages", [1, 2])
def test_memory_does_not_grow_with_the_documents_seen(trained, monkeypatch, max_passages):
    for module in (tokens, documents):
        monkeypatch.setattr(module, "_CACHED_BYTES", 4000, raising=False)
    options = {"max_passages": max_passages, "max_passage_tokens": 8, "schedule": "single"}
    reranker, ours = Reranker.from_pretrained(trained / "model", **options), []
    tracemalloc.start()
    try:
        for call in range(6):
            reranker.rank(f"query {call}", [f"{call} {n} " + "river " * 2000 for n in range(10)])
            if call in (2, 5):
                gc.collect()  # Also empties Python's own stock of free tuples.
                traces = tracemalloc.take_snapshot().statistics("filename")
                ours += [sum(t.size for t in traces if is_ours(t.traceback[0].filename))]
    finally:
        tracemalloc.stop()
    assert ours[1] - ours[0] < 6000  # It has seen 360 kB meanwhile.


def is_ours(file):
    return file in (__file__, tokens.__file__, documents.__file__)


@pytest.mark.parametrize("field", ["query", "instruction"])
@pytest.mark.parametrize("unit", ["river ", "山"])
def test_a_huge_field_is_refused_without_being_tokenized_whole(trained, monkeypatch, field, unit):
    reranker, lengths = Reranker.from_pretrained(trained / "model"), []
    encoder = reranker.scorer.builder.encoder
    encode = encoder._encode

    def measured(texts, *, plain):
        lengths.extend(map(len, texts))
        return encode(texts, plain=plain)

    monkeypatch.setattr(encoder, "_encode", measured)
    with pytest.raises(InputError, match=f"the {field} alone is too long.*holds 1024"):
        reranker.rank(**{"query": "gold", field: unit * 200_000}, passages=["stone"])
    assert sum(lengths) < 20_000
    assert reranker.rank(**{"query": "gold", field: "river" + " " * 200_000}, passages=["stone"])


def test_two_rerankers_rank_at_once_as_they_do_alone(trained, base):
    rerankers = [
        Reranker.from_pretrained(trained / "model", max_passages=2, max_passage_tokens=8),
        Reranker.from_pretrained(base, scorer="attention"),
    ]
    lists = tiny.random_lists([3] * 12)

    def rank(number):
        texts = [candidate.text for candidate in lists[number].candidates]
        return rerankers[number % 2].rank(lists[number].query, texts)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rank, range(12))) == list(map(rank, range(12)))


def test_scores_hold_while_another_thread_loads_a_model(base):
    """transformers changes the whole process's default dtype for as long as it builds one."""
    reranker = Reranker.from_pretrained(base, scorer={"name": "attention", "lambda": 0.3})
    expected = reranker.rank("where is gold", tiny.WORDS)
    torch.set_default_dtype(torch.bfloat16)
    try:
        assert reranker.rank("where is gold", tiny.WORDS) == expected
    finally:
        torch.set_default_dtype(torch.float32)


def test_two_threads_load_and_rank_as_one_does(trained, base):
    def rank(options):
        return Reranker.from_pretrained(**options).rank("where is gold", tiny.WORDS[:4])

    models = [
        {"path": trained / "model", "precision": "32-true"},
        {"path": base, "scorer": "attention", "precision": "bf16-mixed"},
    ]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(rank, models * 2)) == list(map(rank, models)) * 2
