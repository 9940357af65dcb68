"""A model's position bias, and the pair weights that offset it (after Qiao et al., 2026)."""

from pathlib import Path

import msgspec
import torch
from torch import Tensor, nn

from lightning_rerank.errors import InputError
from lightning_rerank.losses import arguments
from lightning_rerank.losses.base import Targets, rank_shares
from lightning_rerank.settings.run import IpsSettings

_IPS = IpsSettings()

FORMAT_VERSION = 1


class Propensity(nn.Module):
    """Counts a model's moves from input position p to output rank r, on shuffled lists.

        ω[p, r] = (observed[p, r] + smoothing) / (expected[p, r] + smoothing)

    `expected` is what a model with no bias would do: a list of n adds 1/n to each cell of the
    top-left n × n corner. So ω is all ones for such a model, whatever the mix of lengths.
    A shorter list reads the corner that it writes; positions and ranks are not stretched.

    Args:
        size: The longest list.
        smoothing: Counts added to each cell, which hold ω near 1 while evidence is thin.
        decay: What each `step` keeps of the earlier counts. 1 keeps all of them.
        clip: The lowest and the highest pair weight.

    With four lists of ten a step, the defaults remember about 100 steps, and chance alone moves
    a cell of ω by about 0.09.
    """

    observed: Tensor
    expected: Tensor

    def __init__(
        self,
        size: int,
        *,
        smoothing: float = _IPS.smoothing,
        decay: float = _IPS.decay,
        clip: tuple[float, float] = _IPS.clip,
    ) -> None:
        super().__init__()
        self.size = arguments.count("size", size)
        self.smoothing = arguments.positive("smoothing", smoothing)
        self.decay = arguments.positive("decay", decay)
        if self.decay > 1:
            raise InputError(f"decay must be at most 1, not {decay!r}")
        self.clip = [arguments.positive("each of clip", c) for c in arguments.items("clip", clip)]
        if len(self.clip) != 2 or not self.clip[0] <= 1 <= self.clip[1]:
            raise InputError(f"clip must be [low, high] with low <= 1 <= high, not {clip!r}")

        self.register_buffer("observed", torch.zeros(size, size))
        self.register_buffer("expected", torch.zeros(size, size))
        # Both counts since the last step. Not a buffer: DDP would overwrite it with rank 0's.
        self.pending = torch.zeros(2, size, size)

    @property
    def omega(self) -> Tensor:
        """[position, rank]: how much more often than chance the model makes each move."""
        return (self.observed + self.smoothing) / (self.expected + self.smoothing)

    @torch.no_grad()
    def observe(self, scores: Tensor, mask: Tensor) -> None:
        """Count the moves in [lists, n] scores. They reach ω at the next `step`.

        Candidates with tied scores spread over the ranks that they share.
        """
        n = self._width(mask)
        # With no bias, each candidate is as likely to take any rank: as if all were tied.
        moves = [rank_shares(values, mask).sum(0) for values in (scores, torch.zeros_like(scores))]
        self.pending = self.pending.to(scores.device) + nn.functional.pad(
            torch.stack(moves), (0, self.size - n, 0, self.size - n)
        )

    def step(self) -> None:
        """Decay the counts and add the pending ones. Call it once for each optimiser step."""
        for counts, pending in zip((self.observed, self.expected), self.pending, strict=True):
            counts.mul_(self.decay).add_(pending.to(counts.device))
        self.pending = torch.zeros_like(self.pending)

    def pair_weights(self, targets: Targets) -> Tensor:
        """[lists, n, n]: clip(1 / (ω[p_i, r_i] · ω[p_j, r_j])), where r is the target rank.

        Candidates with tied labels average ω over the ranks that they share.
        """
        n = self._width(targets.mask)
        shares = rank_shares(targets.labels, targets.mask)
        omega = (shares * self.omega[:n, :n]).sum(-1).where(targets.mask, 1)
        return (omega[:, :, None] * omega[:, None, :]).reciprocal().clamp(*self.clip)

    def save(self, path: str | Path) -> None:
        """Write the counts as JSON, without the pending ones."""
        counts = _Counts(FORMAT_VERSION, self.observed.tolist(), self.expected.tolist())
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(msgspec.json.encode(counts) + b"\n")

    def load(self, path: str | Path) -> None:
        """Replace the counts with a file's. A larger table is cut to its top-left corner."""
        observed, expected = _read_counts(Path(path).expanduser(), self.size)
        self.observed.copy_(observed)
        self.expected.copy_(expected)
        self.pending = torch.zeros_like(self.pending)

    def _width(self, mask: Tensor) -> int:
        if (n := mask.shape[-1]) > self.size:
            raise InputError(f"the propensities have size {self.size}, too small for lists of {n}")
        return n


class _Header(msgspec.Struct):
    format_version: int


class _Counts(_Header):
    """Two square tables, with a row for each input position and a column for each output rank."""

    observed: list[list[float]]
    expected: list[list[float]]


def _read_counts(path: Path, size: int) -> Tensor:
    """[2, size, size]: the top-left corners of the observed and the expected counts."""
    counts = _decode(path)
    tables, n = [counts.observed, counts.expected], len(counts.observed)
    if len(counts.expected) != n or any(len(row) != n for table in tables for row in table):
        raise InputError(f"{path}: observed and expected must be square tables of one size")
    if n < size:
        raise InputError(
            f"{path}: these propensities cover lists of up to {n}, not {size}; "
            "shorten the lists, or estimate them again"
        )
    values = torch.tensor(tables)
    if not (values.isfinite() & (values >= 0)).all():
        raise InputError(f"{path}: every count must be finite and at least 0")
    return values[:, :size, :size]


def _decode(path: Path) -> _Counts:
    try:
        content = path.read_bytes()
        # The version comes first, because another version may have other fields.
        version = msgspec.json.decode(content, type=_Header).format_version
        if version != FORMAT_VERSION:
            raise InputError(
                f"{path}: format_version is {version}, and this release reads {FORMAT_VERSION}; "
                "upgrade lightning-rerank, or estimate the propensities again"
            )
        return msgspec.json.decode(content, type=_Counts)
    except OSError as error:
        raise InputError(f"{path}: cannot read the propensities: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not a propensity file: {error}") from error
