"""The keys that only `evaluate` has."""

from typing import Annotated

from msgspec import Meta

from lightning_rerank.settings.base import Order
from lightning_rerank.settings.run import RunSettings


class EvaluationSettings(RunSettings):
    run: str | None
    order: Order
    metrics: Annotated[list[str], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if self.run and (self.checkpoint or self.order != "original"):
            raise ValueError(
                "run= scores a finished ranking, so checkpoint= and order= do not apply"
            )
