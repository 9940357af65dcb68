"""The keys under `schedule`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, to_builtins
from msgspec.structs import replace

from lightning_rerank.plugins import Plugin
from lightning_rerank.settings.base import Count, Settings, parse_settings

Aggregate = Literal["kemeny", "borda", "rrf", "mean"]
Sort = Literal["heap", "bubble", "tournament"]
_Width = Annotated[int, Meta(ge=2)]


class ScheduleSettings(Settings):
    name: Literal["auto", "window", "single", "tournament", "pairwise"] = "auto"
    """`auto` is one pass for an order-free scorer, and else a window no wider than training's."""
    window: _Width = 20
    step: Count | None = None
    """None is half the window."""
    settle: Count = 10
    """Go on until this many top ranks are in place."""
    group: _Width | None = None
    """A tournament's. None is `window`, but no wider than the lists of training."""
    sorts: Annotated[tuple[Sort, ...], Meta(min_length=1)] = ("heap", "bubble")
    """For `pairwise`. Several are fused by Borda count."""
    shuffles: Annotated[int, Meta(ge=0)] = 0
    """Self-consistency: rank this many shuffles and aggregate them. 0 ranks the input order."""
    aggregate: Aggregate = "kemeny"
    max_passages: Count = 1
    """Split a long document into this many at most, and rank it by its best. 1 cuts it."""
    custom: Any = None
    """A `Plugin`, which takes the place of `name`."""

    def __post_init__(self) -> None:
        if self.step is not None and self.step >= self.window:
            raise ValueError(f"step={self.step} must be less than window={self.window}")

    @classmethod
    def of(cls, schedule: Any, **keys: Any) -> Self:
        """From a name, a mapping of keys, or a `Schedule`."""
        if isinstance(schedule, cls):
            return replace(schedule, **keys)
        if isinstance(schedule, Mapping):
            if "_target_" in schedule:
                raise Plugin.missing("schedule", schedule["_target_"])
            return parse_settings({**schedule, **keys}, cls)
        given = {"name": schedule} if isinstance(schedule, str) else {"custom": Plugin.of(schedule)}
        return parse_settings(given | keys, cls)

    def describe(self) -> dict[str, Any]:
        keys = to_builtins(replace(self, custom=None))
        del keys["custom"]
        return keys | (self.custom.description if self.custom else {})
