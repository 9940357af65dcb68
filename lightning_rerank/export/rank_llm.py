"""Whether rank_llm would run a model as it was trained."""

from typing import Any

import torch

from lightning_rerank.data.lists import Candidate, RankingList
from lightning_rerank.prompt.first import FirstLayout
from lightning_rerank.prompt.listing import Listing
from lightning_rerank.scorers.blueprint import Blueprint

RELEASE = "0.25.7"  # It reads `use_logits`, which FIRST needs and rank_llm's main branch ignores.
TEMPLATE_FILE = "rank_llm_template.yaml"
BRACKET_WARNING = (
    'In a trial this model did not open its answer with "[", so rank_llm would read its scores at '
    "the wrong token. For rank_llm, train it with scorer.learn_bracket=true."
)

_TRIAL = RankingList(
    "", "Where do bees live?", (Candidate("", "Tides follow the moon."), Candidate("", "In hives."))
)


def obstacle(blueprint: Blueprint) -> str | None:
    """Why no template can express the layout."""
    layout = blueprint.layout
    if not isinstance(layout, Listing):
        return "it cannot express the set scorer's blocks"
    if not (blueprint.spec.scorer.prompt.chat and blueprint.tokenizer.chat_template):
        return "it always applies a chat template, and this model was trained without one"
    if isinstance(layout, FirstLayout) and len(layout.answer_start) != 1:
        return "it reads the letters at the answer's second token, and they are not there"
    return None


def omits_bracket(blueprint: Blueprint, model: Any) -> bool:
    """We supply FIRST's opening "[". rank_llm has the model write it, and reads what follows."""
    if not isinstance(blueprint.layout, FirstLayout):
        return False
    *before, bracket = blueprint.layout.encode(_TRIAL).tokens
    with torch.inference_mode():
        return bool(model(torch.tensor([before])).logits[0, -1].argmax() != bracket)
