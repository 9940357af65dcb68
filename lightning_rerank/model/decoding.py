"""Greedy decoding.

transformers' `generate` would call the model itself. Under FSDP each pass must go through the
backbone, where the weights are gathered and the other ranks hear of it.
"""

import math
from collections.abc import Container, Sequence

from lightning_rerank.model.backbone import Backbone
from lightning_rerank.model.kv_cache import KVCache
from lightning_rerank.prompt.prompt import Prompt, Tokens


def decode(
    backbone: Backbone, prompts: Sequence[Prompt], stops: Container[int], exact: Sequence[int]
) -> list[Tokens | None]:
    """What each prompt is answered, without its stop token. None if its logits were not finite.

    The logits of `exact` are taken in fp32, as a tie in bf16 would go to the earlier name.
    """
    cache = KVCache()
    written: dict[int, Tokens] = dict.fromkeys(range(len(prompts)), ())
    unread = {row: prompt.tokens for row, prompt in enumerate(prompts)}
    while unread:
        batch = [each._replace(tokens=unread.get(row, ())) for row, each in enumerate(prompts)]
        best = backbone(batch, exact, vocabulary=True, cache=cache).max(-1)
        logits, tokens = best.values.tolist(), best.indices.tolist()
        rows, unread = list(unread), {}
        for row in rows:
            if not math.isfinite(logits[row]):
                del written[row]
            elif tokens[row] not in stops:
                written[row] += (tokens[row],)
                if len(written[row]) < prompts[row].to_write:
                    unread[row] = (tokens[row],)
    return [written.get(row) for row in range(len(prompts))]
