"""The seam between lists and the model."""

from collections.abc import Iterable
from typing import Protocol

from lightning_rerank.data.lists import RankingList
from lightning_rerank.prompt.prompt import Prompt
from lightning_rerank.prompt.template import Template


class Layout(Protocol):
    """Turns a list into a prompt. It needs no weights, so data is checked before they load."""

    template: Template
    readout: list[int]
    """The tokens whose logits make the scores."""

    def encode(self, ranking: RankingList, *, with_answer: bool = False) -> Prompt:
        """Raises InputError if the list does not fit."""

    def check(self, lists: Iterable[RankingList], width: int, *, with_answer: bool = False) -> None:
        """Raises InputError unless any `width` candidates of each list fit together."""

    def room(self, ranking: RankingList, width: int, length: int) -> int:
        """The tokens that each of `width` passages can have, in a prompt of this `length`."""
