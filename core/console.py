"""Tells the user how a long job is going, on standard error."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tqdm import tqdm

from .parallel import Progress


@dataclass(frozen=True)
class Console:
    quiet: bool = False

    def say(self, message: str) -> None:
        if not self.quiet:
            tqdm.write(message, file=sys.stderr)

    @contextmanager
    def bar(self, task: str, images: int) -> Iterator[Progress]:
        """A progress bar that any thread may advance. A log file gets a line of it only now and then."""
        lock, interval = threading.Lock(), 0.1 if sys.stderr.isatty() else 30
        with tqdm(
            desc=task,
            total=images,
            unit=" images",
            unit_scale=images >= 10_000,
            disable=self.quiet,
            delay=max(0.5, interval),
            mininterval=interval,
            maxinterval=4 * interval,
            miniters=0,
            smoothing=0.1,
        ) as bar:

            def advance(done: int) -> None:
                with lock:
                    bar.update(done)

            yield advance
