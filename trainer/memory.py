"""Estimates how much memory a job or a compression will take, and refuses one that needs more than there is."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

import psutil

from clausewright import Geometry, Split
from clausewright.bit_matrix import LINE_BITS
from clausewright.errors import require
from clausewright.simd import LINE
from clausewright.views import View

from .compression.backend import MOST_IMAGES
from .compression.refinement import BLOCK_BYTES, BYTES_PER_SLOT_BYTE, MOST_BYTES, batch_bytes
from .compression.schedule import epoch_length
from .compression.scoring import slot_bytes
from .devices import Worker
from .gpu.program import least_chunk_bytes
from .job import Job
from .machine import SLICES

_BYTES_PER_WEIGHT = 64  # the refit's arrays, and the temporaries of rounding
_BYTES_PER_CLAUSE = 2000  # the temporaries of simplifying
_BYTES_PER_PLACE = 100  # and of doing so at first, when each row is as wide as its bank's longest clause
_BYTES_PER_IMAGE = 400  # an epoch's transforms
_BATCHES_PER_THREAD = 8
_BYTES_PER_PREDICTION = 80

_BYTES_PER_STEP = 192  # an epoch's transforms, order, draws and sorting
_BYTES_PER_FROZEN_LITERAL = 40  # with the temporaries of freezing and decoding
_BYTES_PER_THREAD = 48 << 20  # a batch of planes
_CPU_BYTES_PER_CLAUSE = 384  # its deferred draws, and a spare line in each half of its list
_SPILLED_TILES = 512  # more than the blocks resident on any GPU
_GPU_BYTES_PER_WEIGHT = 48  # the refit's arrays, and a step's temporaries
_GPU_BYTES_PER_CLAUSE = 2 * LINE + 320  # two batches' outputs, and its literals and box
_GPU_BYTES_PER_SUM = 64  # of a batch, with the temporaries of its probabilities
_GPU_BYTES_PER_IMAGE = 32  # its answer and its miss
_GPU_BYTES_PER_BLOCK = 48 << 20  # of clauses being refined: their repeats and costs
_SUMMED_IMAGES = 4096  # whose class sums are kept together
_CGROUP = Path("/sys/fs/cgroup")


def sample_bytes(geometries: Sequence[Geometry], clauses: int, train: Split) -> int:
    """What refinement's sample takes, on either device."""
    batch, images = batch_bytes(geometries, clauses), min(MOST_IMAGES, epoch_length(len(train)))
    return (
        max(batch, min(MOST_BYTES, batch * images // LINE_BITS))
        + images * len(train.class_names) * _BYTES_PER_PREDICTION
    )


def peak_bytes(banks: Sequence[tuple[Geometry, int, int]], target: int, train: Split, threads: int) -> int:
    """Returns an upper bound on a compression's memory, beyond the images. A bank is (geometry, clauses, longest)."""
    geometries, classes = [geometry for geometry, _, _ in banks], len(train.class_names)
    clauses = max(target, sum(count for _, count, _ in banks))
    batch, slot = batch_bytes(geometries, clauses), max(map(slot_bytes, geometries))
    sample = sample_bytes(geometries, clauses, train)
    thread = batch + 2 * LINE_BITS * train.images[0].size + _BATCHES_PER_THREAD * LINE * clauses
    thread += max(BLOCK_BYTES, BYTES_PER_SLOT_BYTE * slot) + LINE_BITS * slot
    model = clauses * (classes * _BYTES_PER_WEIGHT + _BYTES_PER_CLAUSE)
    places = sum(count * longest for _, count, longest in banks)
    return max(2 * sample + threads * thread, places * _BYTES_PER_PLACE) + model + len(train) * _BYTES_PER_IMAGE


@dataclass(frozen=True)
class Footprint:
    host: int
    gpu: int
    """Bytes on the GPU, if the job runs on one."""


def footprint(job: Job, threads: int) -> Footprint:
    """Returns an upper bound on a job's peak memory, beyond the images that all jobs share."""
    layout, recipe = job.layout, job.recipe
    capacity = layout.list_capacity(recipe.most_literals(job.geometry.literals))
    automata = job.clause_count * SLICES * layout.words * 4
    lists = job.clause_count * (4 * capacity + 16)
    images = job.images_per_epoch * (8 * layout.string_words + 2 * _BYTES_PER_STEP)
    tile = 4 * layout.tile_words
    frozen = job.clause_count * (capacity // 2 * _BYTES_PER_FROZEN_LITERAL + 64 * threads)
    scratch = threads * (_BYTES_PER_THREAD + tile + 64 * layout.string_words)
    # Resuming holds the automata twice, but before the rest exists.
    host = automata + max(automata, 2 * lists + job.clause_count * _CPU_BYTES_PER_CLAUSE + images + frozen + scratch)
    pixels = job.images_per_epoch // (1 + recipe.mirror) * prod(job.image_shape)
    viewing = pixels + least_chunk_bytes([job.view], job.image_shape)
    return Footprint(host, automata + 2 * lists + images + viewing + _SPILLED_TILES * tile)


def check_can_compress(
    views: Sequence[View], banks: Sequence[tuple[Geometry, int, int]], target: int | None, train: Split, worker: Worker
) -> None:
    """Refuses a compression to `target` clauses that needs too much memory. The `banks` are as for `peak_bytes`."""
    check_memory("compression", peak_bytes(banks, target or 0, train, worker.threads), available_memory(), "this host")
    check_gpu_can_refit(views, max(target or 0, sum(count for _, count, _ in banks)), train, worker)


def check_gpu_can_refit(views: Sequence[View], clauses: int, train: Split, worker: Worker) -> None:
    """Refuses a compression of up to `clauses` on `views` that needs more memory than the worker's GPU has."""
    if worker.gpu is None:
        return
    from .gpu.inference import free_bytes

    classes = len(train.class_names)
    needed = train.images.nbytes + len(train) * _GPU_BYTES_PER_IMAGE + least_chunk_bytes(views, train.image_shape)
    needed += clauses * (classes * _GPU_BYTES_PER_WEIGHT + _GPU_BYTES_PER_CLAUSE)
    needed += classes * (LINE_BITS * _GPU_BYTES_PER_SUM + _SUMMED_IMAGES * 8)
    geometries = [Geometry(*view.output_shape(train.image_shape), 1, 1) for view in views]
    needed += sample_bytes(geometries, clauses, train) + _GPU_BYTES_PER_BLOCK
    check_memory("compression", needed, free_bytes(worker.gpu), "the GPU")


def available_memory() -> int:
    """Bytes that this process can still take, within its container's limit and `ulimit -v`."""
    available, limit = psutil.virtual_memory().available, _CGROUP / "memory.max"
    if psutil.LINUX and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        available = min(available, cap - psutil.Process().memory_info().vms)
    if limit.exists() and (text := limit.read_text().strip()).isdigit():
        return min(available, int(text) - psutil.Process().memory_info().rss)
    return available


def check_job_memory(job: Job, needed: int, free: int, place: str) -> None:
    check_memory(f"specialist {job.recipe.name!r}", needed, free, place)


def check_memory(work: str, needed: int, free: int, place: str) -> None:
    require(
        needed <= free,
        f"{work} needs about {needed / 1e9:,.1f} GB, and {place} has "
        f"{free / 1e9:,.1f} GB free; use fewer clauses or images, or a smaller window",
    )
