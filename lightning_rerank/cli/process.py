"""What a command's process prints, and what its libraries may do."""

import logging
import os
import sys


class _Stderr(logging.Handler):
    """Looks the stream up for each message, as a progress bar swaps it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def set_up_process(rank: int | None = None) -> None:
    """Only the first rank speaks. Until ranks meet, a launcher's variables say which that is."""
    if rank is None:
        rank = int(os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or 0)
    log = logging.getLogger("lightning_rerank")
    log.handlers, log.propagate = [_Stderr()], False
    log.setLevel(logging.ERROR if rank else logging.INFO)
    # Downloading a model is all that the hub is asked to do.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    # bm25s starts JAX wherever it is installed, and JAX would take three quarters of the GPU.
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
