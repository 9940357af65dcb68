"""The keys under `scorer`."""

import re
from typing import Annotated, Literal

from msgspec import Meta, field

from lightning_rerank.settings.base import Count, Settings

Head = tuple[Annotated[int, Meta(ge=0)], Annotated[int, Meta(ge=0)]]
"""A layer, and one of its heads."""
Mix = tuple[float, float, float]
"""The weights of: query and instruction, null query and instruction, and null query alone."""

UNCALIBRATED: Mix = (1.0, 0.0, 0.0)
FOOTPRINT: Mix = (0.0, 1.0, -1.0)
LAMBDAS = tuple(tenths / 10 for tenths in range(11))
_UNTUNED_LAMBDA = 0.5


def interpolated(lambda_: float) -> Mix:
    """s(q, I) − s(∅, ∅) − λ · footprint"""
    return 1.0, -lambda_, lambda_ - 1.0


class PromptSettings(Settings):
    chat: bool
    system: str | None
    instruction: str
    header: str
    footer: str

    def __post_init__(self) -> None:
        fields = set(re.findall(r"\{(\w+)\}", f"{self.header} {self.footer}"))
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


class AttentionPrompt(PromptSettings):
    chat: bool = True
    system: str | None = None
    instruction: str = "Find the passages that answer the query."
    header: str = "Here are some passages.\n\n"
    footer: str = "\n{instruction}\nQuery: {query}"


class AttentionSettings(Settings, tag_field="name", tag="attention"):
    """It has the defaults of `conf/` too, since `Reranker` runs it with no model folder."""

    calibrate: bool = True
    lambda_: Annotated[float, Meta(ge=0, le=1)] | Literal["auto"] = field(
        default="auto", name="lambda"
    )
    heads: Annotated[list[Head], Meta(min_length=1)] | Literal["auto", "all"] = "auto"
    keep: Count = 16
    null_query: Annotated[str, Meta(pattern=r"\S")] = "N/A"
    instruction_in_span: bool = True
    prompt: AttentionPrompt = field(default_factory=AttentionPrompt)

    def __post_init__(self) -> None:
        if re.search(r"\{(query|instruction)\}", self.prompt.header):
            raise ValueError(
                "the passes share the header: {query} and {instruction} go in the footer"
            )
        if (heads := self.chosen_heads) and len(set(heads)) < len(heads):
            raise ValueError("heads names one of them twice")

    @property
    def chosen_heads(self) -> list[Head] | None:
        return None if isinstance(self.heads, str) else self.heads

    @property
    def lambda_in_use(self) -> float:
        return _UNTUNED_LAMBDA if self.lambda_ == "auto" else self.lambda_

    @property
    def mix(self) -> Mix:
        return interpolated(self.lambda_in_use) if self.calibrate else UNCALIBRATED


ListingSettings = FirstSettings | GenerateSettings
ScorerSettings = ListingSettings | SetSettings | AttentionSettings
