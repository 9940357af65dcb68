"""Ratings start at 1 where grades start at 0, so their lowest would count as an answer."""

from collections.abc import Iterable

from lightning_rerank.data.files.report import Report
from lightning_rerank.data.lists import Candidate
from lightning_rerank.errors import InputError

_SCALE = {halves / 2 for halves in range(2, 21)}


class Scale:
    """The labels of a whole table."""

    def __init__(self) -> None:
        self._labels: set[float] = set()

    def add(self, candidates: Iterable[Candidate]) -> None:
        self._labels.update([each.label for each in candidates if each.label is not None])
        if len(self._labels) > 10 * len(_SCALE):  # Enough are kept to show that they are no stars.
            self._labels = set(sorted(self._labels)[: 2 * len(_SCALE)])

    def lowest_rating(self, report: Report) -> float:
        """What to take from each label to make it a grade."""
        labels, roles = self._labels, report.roles
        if not labels or "gain" in roles:
            return 0
        if "rating" in roles and any("." not in name for name in roles.get("label", ())):
            raise InputError(f"{report.path}: it has both ratings and labels; give each a file")
        [name, *_] = roles.get("rating") or roles.get("label") or ["label"]
        may_be_ratings = len(labels) > 1 and min(labels) == 1 and labels <= _SCALE
        if "rating" in roles or (may_be_ratings and max(labels) >= 4):
            if lowest := min(max(min(labels), 0), 1):
                report.warn(
                    f"{report.path}: {name!r} holds ratings, so {lowest:g} becomes grade 0, which "
                    "is no answer. To take its numbers as they stand, give it the role gain."
                )
            return lowest
        if len(labels) > 1 and min(labels) >= 1 and max(labels) <= max(_SCALE):
            report.warn(
                f"{report.path}: {name!r} runs from {min(labels):g} to {max(labels):g}, so every "
                "passage is an answer. If 1 means that it is none, give the column the role rating."
            )
        return 0
