"""Real tokenizers and models, small enough to make in a test."""

import json
import random
from copy import deepcopy
from functools import cache
from string import ascii_uppercase

import torch
from hydra import compose, initialize_config_dir
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from lightning_rerank.cli.config import read_config
from lightning_rerank.cli.main import CONF
from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.settings.run import RunSettings

WORDS = ["river", "stone", "cloud", "maple", "tiger", "piano", "lemon", "ocean", "amber", "frost"]
CHAT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_TEXT = (
    "Rank the passages by how well they answer the query. Query: List the letters, best first. "
    "Does the passage answer the query? Say yes or no. Passage: Answer: user assistant gold "
)


@cache
def tokenizer(kind="bytes"):
    """`bytes` splits `[A`, `merging` joins it, `uneven` joins some, `metaspace` adds a space."""
    backend = Tokenizer(models.BPE())
    bytes_only = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    if kind == "bytes":
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    elif kind == "metaspace":
        pieces = pre_tokenizers.Split(Regex(r"\n|[\[\]]"), "isolated")
        backend.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.Metaspace(prepend_scheme="first"), pieces]
        )
        backend.decoder = decoders.Metaspace(prepend_scheme="first")
    else:
        words = pre_tokenizers.Split(Regex(r"[^\r\n\p{L}]?\p{L}+|."), "isolated")
        backend.pre_tokenizer = pre_tokenizers.Sequence([words, bytes_only])
    letters = ascii_uppercase[: 13 if kind == "uneven" else 26]
    corpus = [_TEXT + " ".join(WORDS), *WORDS, "gold", *(f"[{letter}]" for letter in letters)]
    trainer = trainers.BpeTrainer(
        vocab_size=512,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=[*pre_tokenizers.ByteLevel.alphabet(), "\n"],
        show_progress=False,
    )
    backend.train_from_iterator(corpus, trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<|im_start|>",
        eos_token="<|im_end|>",
        chat_template=CHAT,
    )


def model(architecture="llama", **changes):
    sizes = {
        "vocab_size": 512,
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 1024,
        "initializer_range": 0.2,  # Large enough that every token matters to the logits.
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": None,
    }
    if architecture == "gpt2":
        sizes |= {"attn_pdrop": 0.0, "resid_pdrop": 0.0, "embd_pdrop": 0.0}
    else:
        sizes |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, **sizes | changes)
    return AutoModelForCausalLM.from_config(config).eval()


def save_base(folder, architecture="llama", **changes):
    model(architecture, **changes).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def settings(*overrides):
    return deepcopy(_composed(*overrides))


@cache
def _composed(*overrides):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return read_config(compose("train", list(overrides)), RunSettings)[0]


def ranking(texts, labels=None, query="where is gold", qid="q"):
    labels = labels or [None] * len(texts)
    candidates = (
        Candidate(f"d{index}", text, label=label)
        for index, (text, label) in enumerate(zip(texts, labels, strict=True))
    )
    return RankingList(qid, query, tuple(candidates), origin=f"list {qid}")


def random_lists(sizes, seed=0, words=(1, 30)):
    """Lists of random words, with graded labels."""
    rng = random.Random(seed)
    return [
        ranking(
            [" ".join(rng.choices(WORDS, k=rng.randint(*words))) for _ in range(size)],
            [rng.randint(0, 2) for _ in range(size)],
            query=" ".join(rng.choices(WORDS, k=number + 1)),
            qid=f"q{number}",
        )
        for number, size in enumerate(sizes)
    ]


def write_gold_lists(path, count, size=4, seed=0):
    """A task that a tiny model can learn: the relevant passage ends in "gold"."""
    rng = random.Random(seed)
    with path.open("w") as file:
        for number in range(count):
            answer = rng.randrange(size)
            candidates = [
                {
                    "docid": f"d{index}",
                    "text": rng.choice(WORDS) + (" gold" if index == answer else " stone"),
                    "label": int(index == answer),
                    "teacher_score": 4.0 * (index == answer),
                }
                for index in range(size)
            ]
            query = " ".join(rng.choices(WORDS, k=3))
            print(
                json.dumps({"qid": f"q{number}", "query": query, "candidates": candidates}),
                file=file,
            )
    return path
