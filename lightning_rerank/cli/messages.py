"""What the commands print."""

import logging
import os
import sys


class _Stderr(logging.Handler):
    """Looks the stream up for each message, as a progress bar swaps it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def set_up_output(level: int = logging.INFO) -> None:
    log = logging.getLogger("lightning_rerank")
    log.handlers, log.propagate = [_Stderr()], False
    log.setLevel(level)
    # Downloading a model is all that the hub is asked to do.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
