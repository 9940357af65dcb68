"""The lists and models that a case runs on."""

import json
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from benchmarks.cases import Case
from lightning_rerank.data.labelling import has_signal
from lightning_rerank.data.lines import read_lines
from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.data.readers import read_lists
from lightning_rerank.data.stdlib import code_search
from lightning_rerank.data.trec import read_qrels, relabel

# Width, layers, heads, key heads and MLP width of Llama models with no trained weights.
RANDOM_MODELS = {
    "random-tiny": (64, 2, 4, 2, 128),
    "random-1b": (2048, 16, 32, 8, 8192),
    "random-3b": (3072, 28, 24, 8, 8192),
    "random-7b": (4096, 32, 32, 8, 14336),
}


def choose_lists(case: Case, data: Path | None, count: int) -> list[RankingList]:
    lists = (ranking.top(case.candidates) for ranking in _collection(case, data))
    usable = filter(has_signal, lists)
    chosen = [ranking for _, ranking in zip(range(count), usable, strict=False)]
    if len(chosen) < count:
        raise SystemExit(f"{case.collection} has only {len(chosen)} lists: ask for fewer rounds")
    return chosen


def write_lists(path: Path, lists: Sequence[RankingList]) -> None:
    path.write_bytes(msgspec.json.Encoder().encode_lines(lists))


def save_random_model(name: str, folder: Path, device: str) -> None:
    """Needs no download: its tokenizer is trained on the embedded data."""
    import torch
    from tokenizers import ByteLevelBPETokenizer
    from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

    lists = code_search("train")[0]
    texts = [" yes no", *(f"{each.query} {each.candidates[0].text}" for each in lists)]
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(
        texts, min_frequency=1, special_tokens=["<pad>"], show_progress=False
    )
    PreTrainedTokenizerFast(tokenizer_object=trained, pad_token="<pad>").save_pretrained(folder)
    width, layers, heads, key_heads, mlp = RANDOM_MODELS[name]
    config = LlamaConfig(
        vocab_size=32000,
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        intermediate_size=mlp,
        max_position_embeddings=8192,
    )
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)


def _collection(case: Case, data: Path | None) -> Iterator[RankingList]:
    if data is None:
        lists = code_search("train")[0]
        corpus = {each.docid: each.text for ranking in lists for each in ranking.candidates}
        yield from _among_others(
            [(each.query, each.qid) for each in lists], corpus, case.candidates
        )
        return
    folder = data / case.collection
    if case.collection == "trec-dl21":
        lists = read_lists(folder / "bm25.top100.jsonl.gz")
        qrels = read_qrels(folder / "qrels.txt")
        yield from (relabel(each, qrels.get(each.qid, {})) for each in lists)
    elif case.collection == "selqa":
        yield from read_lists(folder / "train.jsonl")
    else:
        queries, corpus = (_texts(folder / name) for name in ("queries.jsonl", "corpus.jsonl.gz"))
        qrels = read_qrels(folder / "qrels" / "train.tsv")
        answered = [(queries[qid], next(iter(labels))) for qid, labels in qrels.items()]
        yield from _among_others(answered, corpus, case.candidates)


def _among_others(
    answered: list[tuple[str, str]], corpus: dict[str, str], size: int
) -> Iterator[RankingList]:
    """Each answer with random other passages, which take as long to read as hard ones."""
    rng = random.Random(0)
    for number, (query, answer) in enumerate(answered):
        docids = list(dict.fromkeys([answer, *rng.sample(list(corpus), size)]))[:size]
        candidates = (Candidate(each, corpus[each], label=float(each == answer)) for each in docids)
        yield RankingList(f"q{number}", query, tuple(candidates))


def _texts(path: Path) -> dict[str, str]:
    records = (json.loads(line) for _, line in read_lines(path))
    return {str(record["_id"]): record["text"] for record in records}
