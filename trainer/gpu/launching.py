"""Launches kernels on the current GPU."""

import cupy
import numpy as np

from clausewright.views.plain import Array

from . import program

_THREADS = 256


def resident_blocks(kernel: cupy.RawKernel, threads: int) -> int:
    """How many blocks the device can hold at once."""
    each = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(kernel.kernel.ptr, threads, 0)
    return each * cupy.cuda.Device().attributes["MultiProcessorCount"]


class BitKernel:
    """One of the kernels of `bits.cu`."""

    def __init__(self, name: str) -> None:
        self._kernel = cupy.RawKernel(program.bits_source(), name)
        self._most_blocks = resident_blocks(self._kernel, _THREADS)

    def __call__(self, items: int, arrays: tuple[Array, ...], *integers: int) -> None:
        """The arrays are C-contiguous."""
        if items:
            blocks = min(-(-items // _THREADS), self._most_blocks)
            self._kernel((blocks,), (_THREADS,), (np.int64(items), *arrays, *map(np.int32, integers)))
