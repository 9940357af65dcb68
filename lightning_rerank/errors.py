"""Errors that the commands show as one message, without a traceback."""


class RerankError(Exception):
    """A failure that the user can act on."""


class InputError(RerankError, ValueError):
    """A file, setting or argument is wrong. The message names which."""


class NonFiniteError(RerankError, FloatingPointError):
    """A loss, gradient or score is NaN or infinite."""


class Interrupted(SystemExit):
    """SIGTERM. It ends a whole sweep, not just one job."""

    EXIT_CODE = 143

    def __init__(self) -> None:
        super().__init__(self.EXIT_CODE)


def first_line(error: Exception) -> str:
    """For a library's error that goes on with advice for its own users."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def in_one_line(error: Exception) -> str:
    return " ".join(str(error).split())
