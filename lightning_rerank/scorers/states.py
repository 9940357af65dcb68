"""The hidden state that the model holds of each candidate."""

from collections.abc import Sequence

import numpy as np

from lightning_rerank.data.lists import RankingList
from lightning_rerank.prompt.attention import AttentionLayout
from lightning_rerank.prompt.layout import Layout
from lightning_rerank.prompt.listing import Listing
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.scorers.scorer import Scorer


def candidate_states(scorer: Scorer, lists: Sequence[RankingList]) -> list[np.ndarray]:
    """For each list, shown in one prompt: the LM head's inputs, fp32 [candidates, width].

    The set scorer's are taken at each readout. Others are taken where each candidate's line ends:
    that is the same token for all, whereas the letters' states would sort by position anyway.
    """
    backbone = scorer.backbone
    probes = {index: _probe(scorer.layout, each) for index, each in enumerate(lists) if len(each)}
    places, prompts = list(probes), [prompt for prompt, _ in probes.values()]
    states = [np.empty((0, backbone.width), np.float32) for _ in lists]
    for taken in backbone.passes(prompts):
        with backbone.without_gradients():
            read = backbone([prompts[number] for number in taken], [], states=True).cpu().numpy()
        for index in (places[number] for number in taken):
            _, rows = probes[index]
            states[index], read = read[rows], read[rows[-1] + 1 :]
    return states


def _probe(layout: Layout, ranking: RankingList) -> tuple[Prompt, list[int]]:
    """A prompt, and which of its rows are the candidates'. Its last row is one of them."""
    prompt = layout.encode(ranking)
    if not isinstance(layout, Listing | AttentionLayout):
        return prompt, list(range(prompt.size))
    # The last layer is only computed for the rows that are read, as those of an answer are.
    ends = layout.line_ends(ranking)
    start, lines = prompt.tokens[: ends[0] + 1], prompt.tokens[ends[0] + 1 : ends[-1] + 1]
    return Prompt(prompt.size, start, answer=(*lines, 0)), [end - ends[0] for end in ends]
