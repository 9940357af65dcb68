"""rank_llm's prompt template files, in both directions."""

import re
from pathlib import Path
from string import Formatter
from typing import Literal

import msgspec
import yaml

from lightning_rerank.errors import InputError, in_one_line
from lightning_rerank.prompt.identifiers import identifiers_of
from lightning_rerank.settings.scorer import (
    FirstSettings,
    GenerateSettings,
    ListingSettings,
    PromptSettings,
)

_BODIES: dict[Literal["before", "after"], str] = {
    "before": "[{rank}] {candidate}\n",
    "after": "{candidate} [{rank}]\n",
}


class _File(msgspec.Struct, kw_only=True):
    method: Literal["singleturn_listwise"]
    system_message: str = ""
    prefix: str = ""
    body: str
    suffix: str = ""
    output_validation_regex: str = ""
    output_extraction_regex: str = ""


def read_template(path: str | Path, scorer: str) -> ListingSettings:
    """The settings of `first` or `generate` that give the file's prompt."""
    try:
        file = msgspec.yaml.decode(Path(path).expanduser().read_bytes(), type=_File)
        places = [place for place, body in _BODIES.items() if body == file.body]
        if not places:
            raise ValueError(f"its body must be {' or '.join(map(repr, _BODIES.values()))}")
        header, footer = (_unescape(text) for text in (file.prefix, file.suffix))
        prompt = PromptSettings(True, file.system_message or None, "", header, footer)
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"Cannot use the prompt template {path}: {in_one_line(error)}") from error
    if scorer == "first":
        return FirstSettings(places[0], prompt)
    has_letters = "A-Z" in file.output_extraction_regex
    return GenerateSettings("letters" if has_letters else "numbers", places[0], prompt)


def as_template(scorer: ListingSettings) -> str:
    prompt, name = scorer.prompt, identifiers_of(scorer).pattern
    file = _File(
        method="singleturn_listwise",
        system_message=prompt.system or "",
        prefix=_escape(prompt.header, prompt.instruction),
        body=_BODIES[scorer.letters],
        suffix=_escape(prompt.footer, prompt.instruction),
        # It evaluates these two as Python literals.
        output_validation_regex=rf'r"^\[{name}\]( > \[{name}\])*$"',
        output_extraction_regex=rf'r"\[({name})\]"',
    )
    return yaml.safe_dump(msgspec.to_builtins(file), sort_keys=False)


def _escape(text: str, instruction: str) -> str:
    """Theirs are Python format strings, and have no field for an instruction."""
    doubled = {ord("{"): "{{", ord("}"): "}}"}
    text = text.translate(doubled).replace("{{query}}", "{query}").replace("{{num}}", "{num}")
    return text.replace("{{instruction}}", " ".join(instruction.split()).translate(doubled))


def _unescape(text: str) -> str:
    """To rank_llm, `{{query}}` prints those very letters. Our prompts have no way to."""
    pieces = list(Formatter().parse(text))
    literal = "".join(before + "\n" * (field is not None) for before, field, *_ in pieces)
    if escaped := re.search(r"\{(query|instruction|num)\}", literal):
        raise ValueError(f"{{{escaped[0]}}} is plain text to rank_llm: write {escaped[0]}")
    for _, field, form, conversion in pieces:
        if form or conversion or (field is not None and not field.isidentifier()):
            raise ValueError("a field must be plain {query}, {instruction} or {num}")
    return "".join(before + (f"{{{field}}}" if field else "") for before, field, *_ in pieces)
