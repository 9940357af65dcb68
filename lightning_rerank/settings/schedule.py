"""The keys under `schedule`."""

from typing import Annotated, Literal

from msgspec import Meta

from lightning_rerank.settings.base import Count, Settings


class ScheduleSettings(Settings):
    name: Literal["auto", "window", "single"] = "auto"
    window: Annotated[int, Meta(ge=2)] = 20
    step: Count | None = None
    settle: Count = 10

    def __post_init__(self) -> None:
        if self.step is not None and self.step >= self.window:
            raise ValueError(f"step={self.step} must be less than window={self.window}")
