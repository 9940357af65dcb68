"""The keys under `scorer`."""

import re
from typing import Literal

from lightning_rerank.settings.base import Settings


class PromptSettings(Settings):
    chat: bool
    system: str | None
    instruction: str
    header: str
    footer: str

    def __post_init__(self) -> None:
        fields = set(re.findall(r"\{(\w+)\}", self.header + self.footer))
        if unknown := fields - {"query", "instruction", "num"}:
            raise ValueError(f"{{{min(unknown)}}} is not {{query}}, {{instruction}} or {{num}}")
        if "query" not in fields:
            raise ValueError("the header or the footer must hold {query}")


class FirstSettings(Settings, tag_field="name", tag="first"):
    letters: Literal["before", "after"]
    prompt: PromptSettings
    template: str | None = None
    learn_bracket: bool = False


class GenerateSettings(Settings, tag_field="name", tag="generate"):
    identifiers: Literal["letters", "numbers"]
    letters: Literal["before", "after"]
    prompt: PromptSettings
    template: str | None = None


class SetSettings(Settings, tag_field="name", tag="set"):
    linked: bool
    prompt: PromptSettings

    def __post_init__(self) -> None:
        if not (self.prompt.header and self.prompt.footer):
            raise ValueError("the prompt needs a header for the prefix, and a footer to be read")


ListingSettings = FirstSettings | GenerateSettings
ScorerSettings = ListingSettings | SetSettings
