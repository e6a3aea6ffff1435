"""Runs jobs on this host. The kernels release the GIL, so threads are enough, and the jobs share the images."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager

from clausewright.parallel import Progress, thread_count

from ..devices import Gpu, Worker, find_gpus, uses_gpu
from ..gpu.chunks import MOST_BYTES
from ..job import Event, Job, JobData, Resume
from ..memory import available_memory, check_fits, footprint
from .pool import Item, Pool, Result

_JOBS_A_GPU = 4  # one job leaves a GPU idle while its classes' blocks meet, and while the host measures its curve


class LocalPool(Pool):
    def __init__(self, data: JobData, device: str, threads: int | None) -> None:
        super().__init__()
        cores = self._cores = thread_count(threads)
        gpus, why_no_gpu = ([], "") if device == "cpu" else find_gpus()
        self._gpus = gpus if uses_gpu(device, why_no_gpu) else []
        if self._gpus:
            self.device, self.width = "cuda", _JOBS_A_GPU * len(gpus)
            self.description = f"cuda ({', '.join(gpu.name for gpu in gpus)})"
            self._threads = -(-cores // len(gpus))
        else:
            # Threads that share a class wait for each other, so a host with more cores than classes runs several jobs.
            self._threads = min(cores, len(data.train.class_names))
            self.device, self.width = "cpu", -(-cores // self._threads)
            self.description = f"cpu ({cores} thread{'s' * (cores > 1)}){why_no_gpu and f', as {why_no_gpu}'}"
        self._data, self._changed = data, threading.Condition()
        self._jobs = self.width
        self._memory = self._free_memory = available_memory()
        self._taken: dict[Gpu, list[int]] = {gpu: [] for gpu in self._gpus}
        """The bytes of each job on each GPU."""

    def check(self, job: Job) -> None:
        needed = footprint(job, self._threads)
        check_fits(job, needed.host, self._memory, "this host")
        if self._gpus:
            check_fits(job, needed.gpu, max(gpu.free_bytes for gpu in self._gpus), "the largest GPU")

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        self._jobs = max(1, min(self.width, len(items)))
        return super().map(work, items)

    def run(self, job: Job, resume: Resume, progress: Progress) -> Generator[Event]:
        def advance(images: int) -> None:
            self.stop_if_asked()
            progress(images)

        threads = self._threads_for(job)
        with self._room_for(job, threads) as gpu:
            self.stop_if_asked()
            yield from job.run(self._data, resume, Worker(threads, gpu.index if gpu else None), advance)

    def _threads_for(self, job: Job) -> int:
        """Jobs that are too few to fill the host share out all of its cores, if there is memory for that."""
        share = self._cores // self._jobs
        more = share > self._threads and not self._gpus and footprint(job, share).host * self._jobs <= self._memory
        return share if more else self._threads

    @contextmanager
    def _room_for(self, job: Job, threads: int) -> Iterator[Gpu | None]:
        self.check(job)
        needed = footprint(job, threads)

        # Alone, a job fits its chunks of images to what is left. Beside others, it needs room for the largest chunk.
        ample = needed.gpu + MOST_BYTES

        def has_room(gpu: Gpu) -> bool:
            taken = self._taken[gpu]
            return len(taken) < _JOBS_A_GPU and gpu.free_bytes >= (sum(taken) + ample if taken else needed.gpu)

        def places() -> Sequence[Gpu | None]:
            """The least busy first."""
            gpus = sorted(self._gpus, key=lambda gpu: len(self._taken[gpu]))
            return [gpu for gpu in gpus if has_room(gpu)] if gpus else [None]

        with self._changed:
            self._changed.wait_for(lambda: needed.host <= self._free_memory and places())
            gpu = places()[0]
            self._free_memory -= needed.host
            if gpu:
                self._taken[gpu].append(ample)
        try:
            yield gpu
        finally:
            with self._changed:
                self._free_memory += needed.host
                if gpu:
                    self._taken[gpu].remove(ample)
                self._changed.notify_all()
