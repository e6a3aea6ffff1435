"""Spreads work that releases the GIL over the cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .errors import require

Item = TypeVar("Item")
Result = TypeVar("Result")

Progress = Callable[[int], object]
"""Told how many more images are done."""


def no_progress(done: int) -> None:
    """The `Progress` that shows nothing."""


def thread_count(threads: int | None = None) -> int:
    """`threads`, or by default every core that this process may use (`NUMBA_NUM_THREADS` lowers that)."""
    if threads is None:
        from numba import config

        return config.NUMBA_NUM_THREADS
    require(threads >= 1, f"threads is {threads}; use 1 or more")
    return threads


def thread_map(work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None) -> Iterator[Result]:
    """Yields `work(item)` in order. Items not yet started are dropped on an error or Ctrl-C."""
    with ThreadPoolExecutor(thread_count(threads)) as pool:
        yield from pool.map(work, items)


def batches(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
