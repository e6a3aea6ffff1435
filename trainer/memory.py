"""How much memory a job will take, and how much there is."""

from dataclasses import dataclass
from pathlib import Path

import psutil

from clausewright.errors import require

from .job import Job
from .machine import SLICES

_BYTES_PER_STEP = 192  # an epoch's variations, order, draws and sorting
_BYTES_PER_FROZEN_LITERAL = 40  # with the temporaries of freezing and decoding
_BYTES_PER_THREAD = 48 << 20  # a batch of planes
_SPILLED_TILES = 512  # more than the blocks resident on any GPU
_CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Footprint:
    host: int
    gpu: int
    """Bytes on the GPU, if the job runs on one."""


def footprint(job: Job, threads: int) -> Footprint:
    """An estimate from above of a job's peak, beyond the images that all jobs share."""
    layout, recipe = job.layout, job.recipe
    capacity = layout.list_capacity(recipe.most_literals(job.geometry.literals))
    automata = job.clause_count * SLICES * layout.words * 4
    lists = job.clause_count * (4 * capacity + 16)
    images = job.images_per_epoch * (8 * layout.string_words + 2 * _BYTES_PER_STEP)
    tile = 4 * layout.tile_words
    frozen = job.clause_count * (capacity // 2 * _BYTES_PER_FROZEN_LITERAL + 64 * threads)
    scratch = threads * (_BYTES_PER_THREAD + tile + 64 * layout.string_words)
    # Resuming holds the automata twice, but before the rest exists.
    host = automata + max(automata, lists + images + frozen + scratch)
    return Footprint(host, automata + lists + images + _SPILLED_TILES * tile)


def available_memory() -> int:
    """Bytes that this process can still take, within its container's limit if it has one."""
    available, limit = psutil.virtual_memory().available, _CGROUP / "memory.max"
    if limit.exists() and (text := limit.read_text().strip()).isdigit():
        return min(available, int(text) - psutil.Process().memory_info().rss)
    return available


def check_fits(job: Job, needed: int, free: int, place: str) -> None:
    check_room(f"specialist {job.recipe.name!r}", needed, free, place)


def check_room(work: str, needed: int, free: int, place: str) -> None:
    require(
        needed <= free,
        f"{work} needs about {needed / 1e9:,.1f} GB, and {place} has "
        f"{free / 1e9:,.1f} GB free; use fewer clauses or images, or a smaller window",
    )
