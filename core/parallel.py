"""Spreads work that releases the GIL over the cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from .errors import require
from .limits import check_counts

_AHEAD = 4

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
    check_counts(threads=threads)
    return threads


def thread_map(work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None) -> Iterator[Result]:
    """Yields `work(item)` in order. The threads run only a little ahead, so results do not pile up.

    Items not yet started are dropped on an error or Ctrl-C.
    """
    count = thread_count(threads)
    if count == 1:
        yield from map(work, items)
        return
    started: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(count)
    try:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > _AHEAD * count:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def batches(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
