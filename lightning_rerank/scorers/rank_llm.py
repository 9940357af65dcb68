"""rank_llm's prompt template files, in both directions."""

import re
from pathlib import Path
from string import Formatter
from typing import Literal, NamedTuple

import msgspec
import yaml

from lightning_rerank.errors import InputError, in_one_line
from lightning_rerank.prompt.builder import Wording

RELEASE = "0.25.7"  # It reads `use_logits`, which FIRST needs and rank_llm's main branch ignores.
TEMPLATE_FILE = "rank_llm_template.yaml"

_Place = Literal["before", "after"]
_BODIES: dict[_Place, str] = {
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


class Template(NamedTuple):
    prompt: Wording
    letters: _Place
    has_letters: bool


def read_template(path: str | Path) -> Template:
    try:
        file = msgspec.yaml.decode(Path(path).expanduser().read_bytes(), type=_File)
        places = [place for place, body in _BODIES.items() if body == file.body]
        if not places:
            raise ValueError(f"its body must be {' or '.join(map(repr, _BODIES.values()))}")
        header, footer = (_unescape(text) for text in (file.prefix, file.suffix))
        prompt = Wording(system=file.system_message or None, header=header, footer=footer)
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"Cannot use the prompt template {path}: {in_one_line(error)}") from error
    return Template(prompt, places[0], "A-Z" in file.output_extraction_regex)


def instructions(options: str, list_size: int | None, identifiers: str) -> str:
    """For a model card."""
    if list_size:
        options += f", `window_size={list_size}`, `stride={max(list_size // 2, 1)}`"
    return (
        f'In rank_llm {RELEASE}, give `RankListwiseOSLLM` `prompt_template_path="{TEMPLATE_FILE}"`'
        f"{options} and `use_alpha={identifiers == 'letters'}`.\n"
        "It cuts passages and shows titles in its own way, so its ranking can differ."
    )


def as_template(prompt: Wording, letters: _Place, name: str) -> str:
    """`name` is a pattern for an identifier."""
    file = _File(
        method="singleturn_listwise",
        system_message=prompt.system or "",
        prefix=_escape(prompt.header, prompt.instruction),
        body=_BODIES[letters],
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
