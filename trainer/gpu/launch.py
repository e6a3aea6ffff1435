"""Makes a GPU current, and launches kernels on it."""

from collections.abc import Iterator
from contextlib import contextmanager

import cupy
import numpy as np

from clausewright.views.numpy_backend import Array

from . import program


@contextmanager
def using(gpu: int | None) -> Iterator[cupy.cuda.Stream]:
    """All work on a GPU happens inside this. Each thread has a stream of its own, so that jobs can run side by side."""
    with cupy.cuda.Device(gpu), cupy.cuda.Stream.ptds as stream:
        cupy.cuda.runtime.free(0)  # the driver refuses a new thread until a call like this has given it the context
        yield stream


def upload(array: Array) -> Array:
    """A C-contiguous copy on the GPU."""
    return cupy.asarray(np.ascontiguousarray(array))


def resident_blocks(kernel: cupy.RawKernel, threads: int) -> int:
    """How many blocks the device can hold at once."""
    each = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(kernel.kernel.ptr, threads, 0)
    return each * cupy.cuda.Device().attributes["MultiProcessorCount"]


class BitKernel:
    """One of the kernels of `bits.cu` or `scoring.cu`."""

    def __init__(self, name: str, threads: int = 256) -> None:
        self._kernel, self._threads = cupy.RawKernel(program.bits_source(), name), threads
        self._most_blocks = resident_blocks(self._kernel, threads)

    def __call__(self, items: int, arrays: tuple[Array, ...], *integers: int) -> None:
        """The arrays are C-contiguous."""
        if items:
            blocks = min(-(-items // self._threads), self._most_blocks)
            self._kernel((blocks,), (self._threads,), (np.int64(items), *arrays, *map(np.int32, integers)))
