"""The words of a text in any script, for searching it and for telling when two texts are one."""

from collections.abc import Callable
from itertools import filterfalse
from string import digits
from unicodedata import normalize

import regex

# Chinese, Japanese, and what Unicode breaks only by dictionary: Thai, Lao, Khmer, Burmese.
_UNSPACED = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=Complex_Context}"
# Korean has spaces, but joins particles to the word before them.
_LETTER = rf"[[{_UNSPACED}\p{{Hangul}}]&&[\p{{L}}\p{{Nl}}]]"
_CHARACTER = rf"{_LETTER}\p{{M}}*+"

_WORD = regex.compile(rf"[\w--\p{{M}}--{_LETTER}][\w--{_LETTER}]*|{_CHARACTER}", regex.V1)
_PAIR = regex.compile(_CHARACTER * 2, regex.V1)
_ASCII_GAPS = bytes(code if code > 127 or _WORD.match(chr(code)) else 32 for code in range(256))
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_OPTIONAL_SPACE = regex.compile(rf" (?:(?=[{_UNSPACED}])|(?<=[{_UNSPACED}] ))")
_CLOSING = regex.compile(r"[ \p{Sentence_Terminal}]*", regex.REVERSE)  # Matches from the end.
_DIGITS = frozenset(digits)


def words(text: str) -> list[str]:
    """With their combining marks, and with no case. Where no spaces show words, characters.

    >>> words("Wi-Fi 密码?")
    ['wi', 'fi', '密', '码']
    """
    return _split(text, _WORD.findall)


def search_terms(text: str) -> list[str]:
    """The words, and each two neighbours among those that are characters. No lone digits."""
    terms = _split(text, lambda piece: _WORD.findall(piece) + _PAIR.findall(piece, overlapped=True))
    return list(filterfalse(_DIGITS.__contains__, terms))


def wording(text: str) -> str:
    """The same for texts that differ only in case, spacing, Unicode form or closing punctuation.

    Unlike `words` it keeps the symbols, by which C++ differs from C#.
    """
    if text.isascii():  # The same, several times as fast.
        return " ".join(text.lower().split()).rstrip(" ?.!")
    text = _OPTIONAL_SPACE.sub("", " ".join(_folded(text).split()))
    return _CLOSING.sub("", text, count=1).lstrip("¿¡ ")


def _split(text: str, find: Callable[[str], list[str]]) -> list[str]:
    """Cutting at ASCII's punctuation is several times as fast, and leaves `find` only the rest."""
    pieces = _folded(text).encode(errors="replace").translate(_ASCII_GAPS).decode().split()
    if text.isascii():
        return pieces
    found = []
    for piece in pieces:
        if piece.isascii():
            found.append(piece)
        else:
            found += find(piece)
    return found


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    visible = _INVISIBLE.sub("", text.replace("\N{ZERO WIDTH SPACE}", " "))
    # Turkish İ folds to an i with a second dot.
    return normalize("NFKC", visible).casefold().replace("i\N{COMBINING DOT ABOVE}", "i")
