"""Text to tokens, piece by piece: a passage is tokenized once, and never read as markup."""

import re
from collections.abc import Mapping
from functools import lru_cache

from transformers import PreTrainedTokenizerBase

from lightning_rerank.prompt.prompt import Tokens

_FIELD = re.compile(r"( ?)\{(query|instruction|num)\}")
_CACHED_TEXTS = 2**15
_LONGEST_TOKEN = 64  # Characters. Bounds the work on a huge passage, most of which is cut.


class TextEncoder:
    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer = tokenizer
        self._newline = self._encode("\n", plain=False)
        self.markup = lru_cache(_CACHED_TEXTS)(self._markup)
        self.text = lru_cache(_CACHED_TEXTS)(self._text)

    def fill(self, template: str, fields: Mapping[str, str], *, opening: bool = False) -> Tokens:
        """The tokens of a template, whose `{fields}` take users' text."""
        first, *rest = _FIELD.split(template)
        tokens = self._encode(first, plain=False) if opening else self.markup(first)
        for space, name, literal in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            tokens += self.text(fields[name], space)
            tokens += self.markup(literal)
        return tokens

    def _markup(self, text: str) -> Tokens:
        """Our own text, in which special tokens count as such."""
        return self._continue(text, plain=False)

    def _text(self, text: str, space: str = "", limit: int | None = None) -> Tokens:
        """Users' text, on one line and cut to `limit` tokens."""
        if limit is None:
            line = " ".join(text.split())
        else:
            line = " ".join(text.split(maxsplit=limit)[:limit])[: limit * _LONGEST_TOKEN]
        line = line.encode(errors="replace").decode()
        return self._continue(space + line, plain=True)[:limit]

    def _continue(self, text: str, *, plain: bool) -> Tokens:
        """Tokenizes after a newline: SentencePiece puts a space before the start of a text."""
        tokens = self._encode("\n" + text, plain=plain)
        if tokens[: len(self._newline)] == self._newline:
            return tokens[len(self._newline) :]
        return self._encode(text, plain=plain)

    def _encode(self, text: str, *, plain: bool) -> Tokens:
        return tuple(
            self.tokenizer.encode(
                text, add_special_tokens=False, split_special_tokens=plain, verbose=False
            )
        )
