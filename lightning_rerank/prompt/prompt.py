"""One list, as the model reads it."""

from collections.abc import Sequence
from typing import NamedTuple

Tokens = tuple[int, ...]


class Prompt(NamedTuple):
    """A sequence, which is read at its last token and along the answer.

    With `blocks`, the sequence is only their shared prefix. Each block goes on from it as if the
    others were not there, and is read at its own last token.
    """

    size: int
    tokens: Tokens
    answer: Tokens = ()
    blocks: Sequence[Tokens] = ()
    linked: bool = False
    """Whether the blocks' last tokens see one another."""
    choices: Sequence[Tokens] = ()
    """For each token of the answer, all that are as right. They share its weight in the loss."""
    scored_at: int = 0
    """The token of the answer whose logits hold the scores."""
    to_write: int = 0
    """The most tokens that the model is to add itself."""
    passages: Sequence[range] = ()
    """Where they lie in the sequence, if the attention paid to them is read."""
    spans: Sequence[Sequence[int]] = ()
    """The tokens whose attention is read, counted through all the blocks."""

    @property
    def inputs(self) -> Tokens:
        """The answer's last token is only ever a target."""
        return self.tokens + self.answer[:-1]

    @property
    def length(self) -> int:
        """The tokens to compute."""
        return len(self.inputs) + sum(map(len, self.blocks))

    @property
    def reach(self) -> int:
        """The positions that it takes of the model's context."""
        return len(self.inputs) + self.to_write + max(map(len, self.blocks), default=0)
