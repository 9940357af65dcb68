"""Text to tokens, piece by piece: a passage is tokenized once, and never read as markup."""

import re
import sys
from array import array
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import chain
from typing import TYPE_CHECKING, Generic, TypeVar

from lightning_rerank.prompt.prompt import Tokens

if TYPE_CHECKING:  # Schedules use this module, and must not wait for transformers to load.
    from transformers import PreTrainedTokenizerBase

Value = TypeVar("Value")

_ENTRY_BYTES = 160  # The key, and its place in the dictionary.

_FIELD = re.compile(r"( ?)\{(query|instruction|num)\}")
_CACHED_MARKUP = 2**12  # Our own pieces of text, which are short.
_CACHED_BYTES = 8 * 2**20  # About 11,000 passages of 128 tokens.
LONGEST_TOKEN = 64  # Characters. Bounds the work on a huge passage, most of which is cut.


def text_key(text: str, setting: str) -> bytes:
    """Stands for the text and all else that the result depends on, so that no text is kept."""
    digest = blake2b(f"{len(setting)} {setting}".encode(errors="surrogatepass"), digest_size=16)
    digest.update(text.encode(errors="surrogatepass"))
    return digest.digest()


class BoundedCache(Generic[Value]):
    """Forgets the least recently used values once they take more than `capacity` bytes."""

    def __init__(self, capacity: int, size_of: Callable[[Value], int] = sys.getsizeof) -> None:
        self._values: OrderedDict[bytes, Value] = OrderedDict()
        self._size_of = size_of
        self._free = capacity

    def get(self, key: bytes) -> Value | None:
        if (value := self._values.get(key)) is not None:
            self._values.move_to_end(key)
        return value

    def add(self, key: bytes, value: Value) -> None:
        """`key` must be a new one."""
        self._values[key] = value
        self._free -= _ENTRY_BYTES + self._size_of(value)
        while self._free < 0:
            self._free += _ENTRY_BYTES + self._size_of(self._values.popitem(last=False)[1])


class TextEncoder:
    def __init__(self, tokenizer: "PreTrainedTokenizerBase") -> None:
        self.tokenizer = tokenizer
        self._newline = self._markup("\n", opening=True)
        self.markup = lru_cache(_CACHED_MARKUP)(self._markup)
        self._cached: BoundedCache[array[int]] = BoundedCache(_CACHED_BYTES)

    def fill(self, template: str, fields: Mapping[str, str], *, opening: bool = False) -> Tokens:
        """The tokens of a template, whose `{fields}` take users' text."""
        return tuple(
            chain(*(tokens for _, tokens in self.pieces(template, fields, opening=opening)))
        )

    def pieces(
        self, template: str, fields: Mapping[str, str], *, opening: bool = False
    ) -> Iterator[tuple[str | None, Tokens]]:
        """What `fill` joins, each with the name of its field, if it is one."""
        first, *rest = _FIELD.split(template)
        yield None, self.markup(first, opening)
        for space, name, literal in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            yield name, self.text(fields[name], space)
            yield None, self.markup(literal)

    def text(self, text: str, space: str = "", limit: int | None = None) -> Tokens:
        return self.texts([text], space, limit)[0]

    def texts(
        self, texts: Sequence[str], space: str = "", limit: int | None = None
    ) -> list[Tokens]:
        """Users' texts, each on one line and cut to `limit` tokens."""
        keys = {text: text_key(text, f"{space}{limit}") for text in texts}
        found = {
            text: tuple(tokens)
            for text, key in keys.items()
            if (tokens := self._cached.get(key)) is not None
        }
        if new := [text for text in keys if text not in found]:
            encoded = self._continue([space + one_line(text, limit) for text in new], plain=True)
            for text, whole in zip(new, encoded, strict=True):
                found[text] = whole[:limit]
                self._cached.add(keys[text], array("I", found[text]))
        return [found[text] for text in texts]

    def exceeds(self, text: str, tokens: int) -> bool:
        """Whether it has more characters and more tokens than this. It reads few beyond them."""
        length = tokens
        while length < len(text):
            length *= 2
            if len(self.text(text[:length])) > tokens:
                return True
        return False

    def count_characters(self, tokens: Tokens) -> int:
        return len(str(self.tokenizer.decode(list(tokens))).strip())

    def spell(self, tokens: Tokens) -> Iterator[tuple[str, int]]:
        """Their text, in the smallest pieces of whole characters, each with its token count."""
        # After a newline, since SentencePiece drops the space that starts a text.
        decode = partial(self.tokenizer.decode, clean_up_tokenization_spaces=False)
        skip, start = len(decode(list(self._newline))), 0
        for stop in range(1, len(tokens) + 1):
            text = str(decode([*self._newline, *tokens[start:stop]]))[skip:]
            if stop == len(tokens) or not text.endswith("\N{REPLACEMENT CHARACTER}"):
                yield text, stop - start
                start = stop

    def _markup(self, text: str, opening: bool = False) -> Tokens:
        """Our own text, in which special tokens count as such."""
        return (self._encode if opening else self._continue)([text], plain=False)[0]

    def _continue(self, texts: list[str], *, plain: bool) -> list[Tokens]:
        """Tokenizes after a newline: SentencePiece puts a space before the start of a text."""
        skip = len(self._newline)
        encoded = self._encode(["\n" + text for text in texts], plain=plain)
        return [
            tokens[skip:]
            if tokens[:skip] == self._newline
            else self._encode([text], plain=plain)[0]
            for text, tokens in zip(texts, encoded, strict=True)
        ]

    def _encode(self, texts: list[str], *, plain: bool) -> list[Tokens]:
        """One call, which the tokenizer spreads over the cores."""
        encoded = self.tokenizer(
            texts, add_special_tokens=False, split_special_tokens=plain, verbose=False
        )
        return [tuple(tokens) for tokens in encoded.input_ids]


def one_line(text: str, limit: int | None) -> str:
    """With single spaces, and cut to what `limit` tokens could hold."""
    if limit is None:
        line = " ".join(text.split())
    else:
        line = " ".join(text.split(maxsplit=limit)[:limit])[: limit * LONGEST_TOKEN]
    return line.encode(errors="replace").decode()
