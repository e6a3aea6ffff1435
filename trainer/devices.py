"""Finds the GPUs, and chooses between the CPU's and the GPU's kernels."""

import os
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np

from clausewright import Composite, Split
from clausewright.arrays import Images, Words
from clausewright.datasets.splits import ORIGINAL_SCALE
from clausewright.errors import require
from clausewright.files import cache_variable
from clausewright.parallel import thread_count

from .machine import Learner, Machine

if TYPE_CHECKING:
    from .compression.backend import Backend

DEVICES = ("auto", "cpu", "cuda")


@dataclass(frozen=True)
class Worker:
    """The threads, and the GPU if any, that one job runs on."""

    threads: int
    gpu: int | None = None

    @property
    def device(self) -> str:
        return "cpu" if self.gpu is None else "cuda"

    def learner(self, machine: Machine, images: Words | None = None) -> Learner:
        """Returns the training kernel for `machine`. Without packed `images`, it has none until `set_images`."""
        if images is None:
            images = np.empty((0, 2, machine.layout.string_words), np.uint32)
        if self.gpu is None:
            from .cpu.learner import CpuLearner

            return CpuLearner(machine, images, self.threads)
        from .gpu.learner import GpuLearner

        return GpuLearner(machine, images, self.threads, self.gpu)

    def backend(self, images: Images, scale: int = 1) -> "Backend":
        """The `images` are `scale` times as high and wide as those that the views see."""
        if self.gpu is None:
            from .compression.backend import CpuBackend

            return CpuBackend(images, self.threads, scale)
        from .gpu.backend import GpuBackend

        return GpuBackend(images, self.threads, self.gpu, scale)

    def training_backend(self, train: Split) -> "Backend":
        """It augments from the larger originals, where the split has those."""
        return self.backend(train.images) if train.originals is None else self.backend(train.originals, ORIGINAL_SCALE)

    def placed(self, model: Composite) -> Composite:
        """Returns `model` with its class sums computed on this worker's device."""
        parts = {field.name: getattr(model, field.name) for field in fields(Composite)}
        if self.gpu is None:
            return model if type(model) is Composite else Composite(**parts)
        from .gpu.inference import GpuComposite

        return GpuComposite(**parts, gpu=self.gpu)


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    free_bytes: int


def find_gpus() -> tuple[list[Gpu], str]:
    """Returns this host's GPUs that we can compile for and, if there are none, the reason."""
    os.environ.update(cache_variable("CUPY_CACHE_DIR", "~/.cupy/kernel_cache"))  # importing CuPy makes it
    try:
        import cupy
    except ImportError:
        return [], "CuPy is not installed (the cuda12 or cuda13 extra) or cannot be loaded"
    runtime = cupy.cuda.runtime
    try:
        cards = [runtime.getDeviceProperties(index) for index in range(runtime.getDeviceCount())]
        if not cards:
            return [], "CUDA finds no GPU"
        oldest = min(cupy.cuda.nvrtc.getSupportedArchs())
        gpus = [
            Gpu(index, card["name"].decode(), cupy.cuda.Device(index).mem_info[0])
            for index, card in enumerate(cards)
            if 10 * card["major"] + card["minor"] >= oldest
        ]
    except runtime.CUDARuntimeError as error:
        return [], f"CUDA finds no GPU ({str(error).partition(':')[0]})"
    except (RuntimeError, ImportError):
        return [], "CUDA's compiler, NVRTC, cannot be loaded (the cuda12 or cuda13 extra has it)"
    too_old = f"this CUDA is too new for the {cards[0]['name'].decode()} (the cuda12 extra takes cards from Maxwell on)"
    return gpus, "" if gpus else too_old


def local_worker(device: str, threads: int | None) -> Worker:
    """Takes this host's cores and, if `device` calls for one, its GPU with the most free memory."""
    gpus, why_no_gpu = ([], "") if device == "cpu" else find_gpus()
    gpu = max(gpus, key=lambda gpu: gpu.free_bytes).index if uses_gpu(device, why_no_gpu) else None
    return Worker(thread_count(threads), gpu)


def on_device(model: Composite, device: str = "auto") -> Composite:
    """Returns the same model with its class sums computed on `device`, which is "auto", "cpu" or "cuda".

    `predict`, `class_sums` and `evaluate` then run there, and give the same numbers on every device. Keep the result
    between calls, since it holds its clauses on the GPU.
    """
    return local_worker(device, threads=1).placed(model)


def uses_gpu(device: str, why_no_gpu: str) -> bool:
    """Checks `device`, and says whether it means a GPU. `why_no_gpu` is empty if there is one."""
    require(device in DEVICES, f"there is no device called {device!r}; use {', '.join(DEVICES)}")
    require(
        device != "cuda" or not why_no_gpu,
        f"device cuda needs an NVIDIA GPU, but {why_no_gpu}; use device cpu",
    )
    return device != "cpu" and not why_no_gpu
