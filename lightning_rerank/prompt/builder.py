"""The text around the passages: a scorer's wording, inside the model's chat frame."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec import Struct

from lightning_rerank.data.lists import RankingList
from lightning_rerank.errors import InputError
from lightning_rerank.prompt.prompt import Tokens
from lightning_rerank.prompt.tokens import TextEncoder
from lightning_rerank.settings.base import FrozenSettings

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_TURN = "<<turn>>"
_LONGEST_FIELD = 2**17  # Tokens, for a model that states no context.


class Wording(FrozenSettings, frozen=True, kw_only=True):
    """`header` and `footer` surround the passages. Fields: {query}, {instruction}, {num}."""

    chat: bool = True
    """Use the tokenizer's chat template, if it has one."""
    system: str | None = None
    instruction: str = ""
    """A list's own replaces it."""
    header: str
    footer: str

    def __post_init__(self) -> None:
        fields = set(re.findall(r"\{(\w+)\}", f"{self.header} {self.footer}"))
        if unknown := fields - {"query", "instruction", "num"}:
            raise ValueError(f"{{{min(unknown)}}} is not {{query}}, {{instruction}} or {{num}}")
        if "query" not in fields:
            raise ValueError("the header or the footer must hold {query}")


class ChatFrame(Struct, frozen=True):
    """Saved as text with the model, because some chat templates print today's date."""

    opening: str
    closing: str


def chat_frame(tokenizer: "PreTrainedTokenizerBase", prompt: Wording) -> ChatFrame:
    """It opens with BOS if the tokenizer adds one, as some templates (Zephyr's) rely on that."""
    from jinja2 import TemplateError

    adds_bos = tokenizer.encode("a")[0] == tokenizer.bos_token_id
    bos = tokenizer.bos_token if adds_bos else ""
    if not (prompt.chat and tokenizer.chat_template):
        return ChatFrame(bos + (f"{prompt.system}\n\n" if prompt.system else ""), "")

    messages = [{"role": "system", "content": prompt.system}] if prompt.system else []
    messages.append({"role": "user", "content": _TURN})
    try:
        text = tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
    except TemplateError as error:
        raise InputError(
            f"The model's chat template refuses the prompt ({error}): "
            "set scorer.prompt.system=null or scorer.prompt.chat=false"
        ) from error
    opening, _, closing = str(text).partition(_TURN)
    return ChatFrame(opening if bos in opening else bos + opening, closing)


@dataclass(frozen=True)
class PromptBuilder:
    """A scorer's wording in one model's tokens, and the limits on a prompt's size."""

    encoder: TextEncoder
    wording: Wording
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

    def single_tokens(self, words: Iterable[str]) -> list[int]:
        """The id of each word, which must be one token."""
        encoded = {word: self.encoder.markup(word) for word in words}
        if longer := [word for word, tokens in encoded.items() if len(tokens) != 1]:
            raise InputError(
                f"The scorer needs a tokenizer with one token for {longer[0]!r}: "
                "give it other words to read out, or choose another model"
            )
        return [token for (token,) in encoded.values()]

    def passages(self, texts: Iterable[str], space: str) -> list[Tokens]:
        """Users' texts, each after `space` and cut to the limit."""
        return self.encoder.texts(list(texts), space, self.max_passage_tokens)

    def _refuse_huge(self, ranking: RankingList, field: str, text: str) -> None:
        """Fields are never cut, so one that cannot fit is not worth tokenizing whole."""
        most, shown = self.context or _LONGEST_FIELD, self.wording.header + self.wording.footer
        if f"{{{field}}}" in shown and self.encoder.exceeds(text, most):
            raise InputError(
                f"{ranking.origin}: the {field} alone is too long, as the model's context holds "
                f"{most} tokens. Shorten it."
            )

    def fits(self, length: int) -> bool:
        return self.context is None or length <= self.context
