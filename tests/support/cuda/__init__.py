"""A stand-in for the part of CuPy that the trainer uses. It compiles the real CUDA source with g++."""

import ctypes
import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

ENTRY_POINTS = """
extern "C" int sizes(int* out) { return parameter_sizes(walk, out); }
extern "C" void run(int blocks, int threads, int cooperative, void** arguments) {
  launch(walk, blocks, threads, cooperative, arguments);
}
"""
GUARD = 256


@cache
def compiled(source):
    flags = "-std=c++20 -O1 -U_FORTIFY_SOURCE -fno-strict-aliasing -fsanitize=undefined -fno-sanitize-recover"
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/kernel.so"
        subprocess.run(
            ["g++", *flags.split(), "-shared", "-fPIC", "-pthread", "-xc++", "-", "-o", library],
            input=(Path(__file__).with_name("emulate.h").read_text() + source + ENTRY_POINTS).encode(),
            check=True,
        )
        return ctypes.CDLL(library)


class DeviceArray:
    """Memory that starts as rubbish and has a guard at each end, which no kernel may change."""

    def __init__(self, shape, dtype):
        self.raw = np.full(int(np.prod(shape)) * np.dtype(dtype).itemsize + 2 * GUARD, 0xA5, np.uint8)
        self.data = self.raw[GUARD:-GUARD].view(dtype).reshape(shape)

    @classmethod
    def of(cls, array):
        copy = cls(array.shape, array.dtype)
        copy.data[...] = array
        return copy

    def get(self, out):
        assert out.dtype == self.data.dtype and out.shape == self.data.shape
        out[...] = self.data

    def intact(self):
        return (self.raw[:GUARD] == 0xA5).all() and (self.raw[-GUARD:] == 0xA5).all()


def emulated_cupy(multiprocessors, cooperative=True):
    if not shutil.which("g++"):
        (pytest.fail if "CI" in os.environ else pytest.skip)("emulating the GPU needs g++")
    launches = []

    class Device:
        def __init__(self, index):
            self.attributes = {"MultiProcessorCount": multiprocessors, "CooperativeLaunch": int(cooperative)}

        def __enter__(self):
            return self

        def __exit__(self, *error):
            return False

        def synchronize(self):
            """Launches here return when they are done."""

    class RawKernel:
        def __init__(self, source, name, enable_cooperative_groups=False):
            self.library, self.cooperative = compiled(source), enable_cooperative_groups
            self.kernel = SimpleNamespace(ptr=0)

        def __call__(self, grid, block, arguments):
            assert not self.cooperative or (cooperative and grid[0] <= multiprocessors)
            assert block[0] % 32 == 0 and block[0] <= 1024
            values = [np.array(np.uintp(a.data.ctypes.data) if isinstance(a, DeviceArray) else a) for a in arguments]
            sizes = (ctypes.c_int * 64)()
            assert sizes[: self.library.sizes(sizes)] == [value.itemsize for value in values]
            pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            self.library.run(grid[0], block[0], self.cooperative, pointers)
            assert all(a.intact() for a in arguments if isinstance(a, DeviceArray))
            launches.append(SimpleNamespace(blocks=grid[0], cooperative=self.cooperative))

    return SimpleNamespace(
        launches=launches,
        RawKernel=RawKernel,
        asarray=DeviceArray.of,
        empty=DeviceArray,
        zeros=lambda shape, dtype: DeviceArray.of(np.zeros(shape, dtype)),
        cuda=SimpleNamespace(
            Device=Device,
            driver=SimpleNamespace(occupancyMaxActiveBlocksPerMultiprocessor=lambda kernel, threads, shared: 1),
        ),
    )
