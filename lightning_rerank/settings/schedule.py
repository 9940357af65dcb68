"""The keys under `schedule`."""

from typing import Annotated, Literal

from msgspec import Meta

from lightning_rerank.settings.base import Count, Settings

Aggregate = Literal["kemeny", "borda", "rrf", "mean"]
Sort = Literal["heap", "bubble", "tournament"]
_Width = Annotated[int, Meta(ge=2)]


class ScheduleSettings(Settings):
    name: Literal["auto", "window", "single", "tournament", "pairwise"] = "auto"
    window: _Width = 20
    step: Count | None = None
    settle: Count = 10
    group: _Width | None = None
    sorts: Annotated[tuple[Sort, ...], Meta(min_length=1)] = ("heap", "bubble")
    shuffles: Annotated[int, Meta(ge=0)] = 0
    aggregate: Aggregate = "kemeny"
    max_passages: Count = 1

    def __post_init__(self) -> None:
        if self.step is not None and self.step >= self.window:
            raise ValueError(f"step={self.step} must be less than window={self.window}")
