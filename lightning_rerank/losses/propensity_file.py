"""The JSON file that carries propensity counts from one run to another."""

from pathlib import Path

import msgspec
import torch
from torch import Tensor

from lightning_rerank.errors import InputError

FORMAT_VERSION = 1


class _Header(msgspec.Struct):
    format_version: int


class _Counts(_Header):
    """Two square tables, with a row for each input position and a column for each output rank."""

    observed: list[list[float]]
    expected: list[list[float]]


def write_counts(path: Path, observed: Tensor, expected: Tensor) -> None:
    counts = _Counts(FORMAT_VERSION, observed.tolist(), expected.tolist())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.encode(counts) + b"\n")


def read_counts(path: Path, size: int) -> Tensor:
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
