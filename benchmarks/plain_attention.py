"""The attention scorer as its papers state it: three whole passes, with eager attention.

It knows the default prompt, and takes nothing else from the package.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

INSTRUCTION = "Find the passages that answer the query."


@torch.inference_mode()
def attention_paid(
    model: Any,
    tokenizer: Any,
    passages: Sequence[str],
    query: str,
    instruction: str,
    *,
    heads: Sequence[tuple[int, int]] | None = None,
    instruction_in_span: bool = True,
    limit: int = 128,
) -> list[Tensor]:
    """For each passage, what each of its tokens gets from the span. `model` must be eager."""

    def encode(text: str) -> list[int]:
        return tokenizer.encode(text, add_special_tokens=False)

    opening = ""
    if tokenizer.chat_template:
        turn = [{"role": "user", "content": "\0"}]
        opening = tokenizer.apply_chat_template(turn, tokenize=False).partition("\0")[0]
    tokens, places = encode(opening + "Here are some passages.\n\n"), []
    for passage in passages:
        own = encode(" ".join(passage.split()))[:limit]
        places.append(slice(len(tokens), len(tokens) + len(own)))
        tokens += own + encode("\n")
    span: list[int] = []
    ending = ("\n", False), (instruction, instruction_in_span), ("\nQuery:", False)
    for text, is_read in (*ending, (f" {query}", True)):
        start, tokens = len(tokens), tokens + encode(text)
        span += range(start, len(tokens)) if is_read else ()

    inputs = torch.tensor([tokens], device=model.device)
    layers = model(inputs, output_attentions=True, use_cache=False, logits_to_keep=1).attentions
    paid = torch.stack([layer[0, :, span].float().mean(1) for layer in layers]).cpu()
    total = torch.stack([paid[head] for head in heads]).sum(0) if heads else paid.sum((0, 1))
    return [total[place] for place in places]


def passage_score(tokens: Tensor) -> float:
    if len(tokens) < 2:
        return tokens.sum().item()
    return tokens[tokens >= tokens.mean() - 2 * tokens.std()].sum().item()


def scores(
    model: Any,
    tokenizer: Any,
    passages: Sequence[str],
    query: str,
    lambda_: float,
    instruction: str = INSTRUCTION,
    null_query: str = "N/A",
    **options: Any,
) -> list[float]:
    passes = (query, instruction), (null_query, instruction), (null_query, "")
    paid = [attention_paid(model, tokenizer, passages, *each, **options) for each in passes]
    return [
        passage_score(asked - null - lambda_ * (instructed - null))
        for asked, instructed, null in zip(*paid, strict=True)
    ]
