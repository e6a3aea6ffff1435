"""The one exception that Clausewright raises on purpose."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

# ValueError includes our own errors. RuntimeError is for deep nesting, and for a zip's encryption or compression.
_FAULTS = (OSError, EOFError, ValueError, OverflowError, RuntimeError, MemoryError, BadZipFile, zlib.error)


class ClausewrightError(ValueError):
    """Raised for invalid input. Its message is one line that names the value, the rule and the fix."""


def require(condition: object, message: str) -> None:
    """Raises `ClausewrightError` with `message` unless `condition` holds."""
    if not condition:
        raise ClausewrightError(message)


@contextmanager
def naming(place: Path | str) -> Iterator[None]:
    """Reports a fault in the body as one line that starts with `place`. Uses nest, outermost first."""
    try:
        yield
    except _FAULTS as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise ClausewrightError(" ".join(f"{place}: {cause}".splitlines())) from error
