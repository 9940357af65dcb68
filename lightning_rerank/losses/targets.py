"""What a loss knows about a batch of lists, besides the scores."""

from dataclasses import dataclass

from torch import Tensor

from lightning_rerank.losses.ranks import rank_span


@dataclass(frozen=True, eq=False)
class Targets:
    """[lists, n] tensors in input order, padded on the right.

    Whatever the padding held is replaced by zeros, so no loss meets a NaN there.

    Attributes:
        labels: Binary, graded or real-valued. Higher is better.
        mask: True for a real candidate.
        teacher_scores: A teacher's scores, where the data has them.
    """

    labels: Tensor
    mask: Tensor
    teacher_scores: Tensor | None = None

    def __post_init__(self) -> None:
        for name in ("labels", "teacher_scores"):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, values.float().where(self.mask, 0))

    @classmethod
    def of(cls, labels: list[list[float]], teacher: list[list[float]] | None = None) -> "Targets":
        """For lists of one length, with no padding."""
        values = Tensor(labels)
        return cls(values, values.isfinite(), Tensor(teacher) if teacher else None)

    @property
    def ranks(self) -> Tensor:
        """[lists, n]: target ranks from 1. Tied candidates share their mean rank; padding has n."""
        first, last = rank_span(self.labels, self.mask)
        return ((first + last) / 2).where(self.mask, self.mask.shape[-1])

    @property
    def pairs(self) -> Tensor:
        """[lists, n, n]: true at [i, j] where both are real and i has the higher label."""
        real = self.mask[:, :, None] & self.mask[:, None, :]
        return real & (self.labels[:, :, None] > self.labels[:, None, :])

    @property
    def has_order(self) -> Tensor:
        """[lists]: true where at least two labels differ."""
        return (self.mask & (self.labels != self.labels[:, :1])).any(-1)
