"""Progress for a log file, which shows no progress bar."""

import logging
import time

from rich import get_console

SECONDS_BETWEEN_LINES = 30

log = logging.getLogger(__name__)


class Heartbeat:
    """Tell it of each piece of work that is done, and it logs one of them now and then."""

    def __init__(self) -> None:
        self._last_line = time.monotonic()

    def __call__(self, progress: str) -> None:
        now = time.monotonic()
        if now - self._last_line >= SECONDS_BETWEEN_LINES and not get_console().is_terminal:
            self._last_line = now
            log.info(progress)
