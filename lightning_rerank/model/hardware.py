"""Where the model runs, and in what precision."""

from dataclasses import dataclass
from typing import Self

import torch

from lightning_rerank.errors import InputError
from lightning_rerank.settings.base import Precision

_DTYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: Precision

    @classmethod
    def choose(cls, device: str | torch.device = "auto", precision: str | int = "auto") -> Self:
        device = choose_device(device)
        precision = {"auto": _fastest_precision(device), 32: "32-true"}.get(precision, precision)
        if precision not in _DTYPES:
            raise InputError(f"precision must be auto or one of {', '.join(_DTYPES)}")
        if precision == "16-mixed" and device.type == "cpu":
            raise InputError("trainer.precision=16-mixed needs a GPU: use bf16-mixed or 32-true")
        return cls(device, precision)  # type: ignore[arg-type]

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]

    def autocast(self) -> torch.autocast:
        if self.dtype == torch.float32:
            return self.full_precision()
        return torch.autocast(self.device.type, self.dtype)

    def full_precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, enabled=False)


def choose_device(device: str | torch.device) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    available = accelerator.type if accelerator else "cpu"
    device = torch.device(available if device == "auto" else device)
    if device.type not in ("cpu", available):
        raise InputError(f"trainer.accelerator={device.type}: this machine has no such device")
    return device


def _fastest_precision(device: torch.device) -> Precision:
    """Without the instructions for it, bf16 is slower than fp32."""
    if device.type == "cuda":
        return (
            "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
        )
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
            return "bf16-mixed"
    return "32-true"


def reuse_freed_memory() -> None:
    """Spares a CPU pass the page faults that otherwise take a third of its time.

    glibc returns a layer's temporaries to the kernel as soon as they are freed, unless it has seen
    a larger block freed (mallopt(3), M_MMAP_THRESHOLD). Blocks of up to 32 MiB count.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)
