"""The text around the passages, and the limits on a prompt's size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.prompt.chat import ChatFrame
from lightning_rerank.prompt.prompt import Prompt, Tokens
from lightning_rerank.prompt.tokens import TextEncoder
from lightning_rerank.settings.scorer import PromptSettings

_LONGEST_FIELD = 2**17  # Tokens, for a model that states no context.


@dataclass(frozen=True)
class Template:
    encoder: TextEncoder
    wording: PromptSettings
    frame: ChatFrame
    max_passage_tokens: int
    context: int | None

    def surround(
        self, ranking: RankingList, size: int, escape: Callable[[str], str] = str
    ) -> tuple[Tokens, Tokens]:
        """The tokens before and after `size` passages of this list."""
        self._refuse_huge(ranking, "query", ranking.query)
        self._refuse_huge(ranking, "instruction", ranking.instruction)
        fields = {
            "query": escape(ranking.query),
            "instruction": escape(ranking.instruction) or self.wording.instruction,
            "num": str(size),
        }
        return (
            self.encoder.fill(self.frame.opening + self.wording.header, fields, opening=True),
            self.encoder.fill(self.wording.footer + self.frame.closing, fields),
        )

    def check_longest(
        self,
        ranking: RankingList,
        size: int,
        passages: Callable[[RankingList], list[Tokens]],
        assemble: Callable[[RankingList, Sequence[Tokens]], Prompt],
        *,
        lower: str,
    ) -> None:
        """Raises InputError unless the `size` longest passages fit in one prompt."""
        # Most lists fit whatever their passages hold, and need not be tokenized here.
        if not self._fits(assemble(ranking, [(0,) * self.max_passage_tokens] * size).reach):
            longest = sorted(passages(ranking), key=len, reverse=True)[:size]
            self.require_fit(ranking, assemble(ranking, longest).reach, lower=lower)

    def require_fit(self, ranking: RankingList, length: int, *, lower: str) -> None:
        if not self._fits(length):
            raise InputError(
                f"{ranking.origin}: the prompt takes {length} tokens, but the model's context "
                f"holds {self.context}. Lower {lower}, or shorten the query."
            )

    def _refuse_huge(self, ranking: RankingList, field: str, text: str) -> None:
        """Fields are never cut, so one that cannot fit is not worth tokenizing whole."""
        most, shown = self.context or _LONGEST_FIELD, self.wording.header + self.wording.footer
        if f"{{{field}}}" in shown and self.encoder.exceeds(text, most):
            raise InputError(
                f"{ranking.origin}: the {field} alone is too long, as the model's context holds "
                f"{most} tokens. Shorten it."
            )

    def _fits(self, length: int) -> bool:
        return self.context is None or length <= self.context
