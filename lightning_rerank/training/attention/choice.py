"""Choosing λ and the heads from one set of passes."""

from collections.abc import Sequence
from heapq import nlargest

from msgspec.structs import replace

from lightning_rerank.settings.scorer import LAMBDAS, AttentionSettings, Head
from lightning_rerank.training.attention.evidence import Evidence


def choose(
    settings: AttentionSettings, heads: Sequence[Head], evidence: Evidence
) -> list[tuple[AttentionSettings, float]]:
    """For each λ that is open, the settings with its best heads, and their quality. Best first.

    As in QRHead, heads are kept by how well they rank alone. `heads` are all the model's.
    """
    is_open = settings.calibrate and settings.lambda_ == "auto"
    untuned, results = settings.lambda_in_use, []
    # Of equals, the one nearest to the untuned λ wins.
    for lambda_ in sorted(LAMBDAS, key=lambda each: abs(each - untuned)) if is_open else [untuned]:
        tried, kept = replace(settings, lambda_=lambda_), None
        if settings.heads == "auto":
            alone = evidence.quality_of_each(tried.mix)
            kept = sorted(nlargest(settings.keep, range(len(heads)), key=alone.__getitem__))
            tried = replace(tried, heads=[heads[index] for index in kept])
        results.append((tried, evidence.quality(tried.mix, kept)))
    return sorted(results, key=lambda result: -result[1])
