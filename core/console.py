"""Tells the user how a long job is going, on standard error."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from .parallel import Progress

_ON_TERMINAL: dict[str, Any] = {"leave": False}
_IN_LOG: dict[str, Any] = {"delay": 30, "mininterval": 30, "maxinterval": 120, "bar_format": "{l_bar}{r_bar}\n"}


@dataclass(frozen=True)
class Console:
    """Prints messages and progress bars on standard error, unless it is `quiet`."""

    quiet: bool = False

    def say(self, message: str) -> None:
        """Prints a line without disturbing any progress bar."""
        if self.quiet:
            return
        if sys.stderr.isatty():
            tqdm.write(message, file=sys.stderr)
        else:
            print(message, file=sys.stderr)

    @contextmanager
    def bar(self, task: str, images: int) -> Iterator[Progress]:
        """A progress bar that any thread may advance. A log file gets a line of it only now and then."""
        lock = threading.Lock()
        with tqdm(
            desc=task,
            total=images,
            unit=" images",
            unit_scale=images >= 10_000,
            disable=self.quiet,
            miniters=0,
            **_style(),
        ) as bar:

            def advance(done: int) -> None:
                with lock:
                    bar.update(done)

            yield advance

    def download_bar(self, file: str) -> "tqdm[Any]":
        """A bar of bytes, for Pooch to advance."""
        return _DownloadBar(desc=file, unit="B", unit_scale=True, disable=self.quiet, **_style())


class _DownloadBar(tqdm):  # type: ignore[type-arg]
    def __bool__(self) -> bool:
        return True  # Pooch asks this before it gives the total, which tqdm's own method needs

    def reset(self, total: float | None = None) -> None:
        self.n = 0  # Pooch resets it at the end, and tqdm's own method would then write 0% to a log


def _style() -> dict[str, Any]:
    return _ON_TERMINAL if sys.stderr.isatty() else _IN_LOG
