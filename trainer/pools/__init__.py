"""The places where jobs run: this host's cores or GPUs, or a Ray cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..job import JobData
from .local import LocalPool
from .pool import Pool


@contextmanager
def open_pool(data: JobData, device: str, threads: int | None, ray: str | None) -> Iterator[Pool]:
    if ray is None:
        yield LocalPool(data, device, threads)
    else:
        from .cluster import connect

        with connect(ray, data, device, threads) as pool:
            yield pool


__all__ = ["Pool", "open_pool"]
