"""Runs training jobs in parallel: on this host's cores or GPUs, or on a Ray cluster."""

import logging
import os
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, TypeVar

from clausewright import ClausewrightError
from clausewright.errors import naming, require
from clausewright.parallel import Progress, no_progress, thread_count
from clausewright.views import HostView, host_function, register_host_view

from .devices import Gpu, Worker, find_gpus, uses_gpu
from .gpu.program import MOST_BYTES
from .job import Checkpoint, Event, Job, JobData, Resume
from .memory import available_memory, check_job_memory, footprint

Item = TypeVar("Item")
Result = TypeVar("Result")

_JOBS_A_GPU = (
    4  # one job leaves a GPU idle while its classes' blocks synchronise, and while the host measures its curve
)

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.25
_ATTEMPTS = 4  # in a row without a new checkpoint


class Executor(ABC):
    device: str
    """"cpu" or "cuda"."""
    description: str
    """The device, in words for the user."""
    width: int
    """How many jobs can run at once."""

    def __init__(self) -> None:
        self._stopping = threading.Event()

    @abstractmethod
    def check(self, job: Job) -> None:
        """Refuses a job that would not fit in memory even alone."""

    @abstractmethod
    def run(self, job: Job, resume: Resume, progress: Progress) -> Generator[Event]:
        """Waits for room, then yields the events of `Job.run`. Closing the generator ends the job."""

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Calls `work`, which uses `run`, on several items at once. An error or Ctrl-C stops all the rest."""
        faults: list[BaseException] = []

        def attempt(item: Item) -> Result:
            try:
                return work(item)
            except BaseException as error:  # here, or this thread would start the next item before the caller hears
                faults.append(error)
                self._stopping.set()
                raise

        with ThreadPoolExecutor(self.width) as executor:
            try:
                futures = [executor.submit(attempt, item) for item in items]
                for future in as_completed(futures):
                    if future.exception():
                        raise faults[0]
            except BaseException:
                self._stopping.set()
                executor.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def stop_if_asked(self) -> None:
        """Long work inside `map` calls this now and then."""
        if self._stopping.is_set():
            raise CancelledError


@contextmanager
def open_executor(data: JobData, device: str, threads: int | None, ray: str | None) -> Iterator[Executor]:
    if ray is None:
        yield LocalExecutor(data, device, threads)
    else:
        with _connect(ray, data, device, threads) as executor:
            yield executor


class LocalExecutor(Executor):
    """Runs jobs on this host. The kernels release the GIL, so threads are enough, and the jobs share the images."""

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
        check_job_memory(job, needed.host, self._memory, "this host")
        if self._gpus:
            check_job_memory(job, needed.gpu, max(gpu.free_bytes for gpu in self._gpus), "the largest GPU")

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


class RayExecutor(Executor):
    """Runs jobs on a Ray cluster. Checkpoints come back to this host, so the nodes need no shared disk."""

    def __init__(self, ray: Any, data: JobData, device: str, threads: int | None) -> None:
        super().__init__()
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
        require(nodes, "the Ray cluster has no node with a CPU; start a worker node")
        with_gpus = [node for node in nodes if node.get("GPU", 0) >= 1]
        self._on_gpu = uses_gpu(device, "" if with_gpus else "no node of the Ray cluster has one")
        self._nodes = with_gpus if self._on_gpu else nodes
        if self._on_gpu:
            self._threads = max(1, min(int(node["CPU"] // node["GPU"]) for node in self._nodes))
        else:
            self._threads = min(len(data.train.class_names), *(int(node["CPU"]) for node in self._nodes))
        if threads is not None:
            self._threads = min(self._threads, thread_count(threads))
        slots = [int(node["GPU"]) if self._on_gpu else -(-int(node["CPU"]) // self._threads) for node in self._nodes]
        # As on one host, a node's cores are shared out whole, though its jobs' threads then outnumber them.
        self._cores = min(self._threads, *(int(node["CPU"]) // n for node, n in zip(self._nodes, slots, strict=True)))
        self.device, self.width = "cuda" if self._on_gpu else "cpu", sum(slots)
        self.description = f"{self.device} (Ray nodes: {len(self._nodes)}; jobs at a time: {self.width})"
        self._ray, self._data = ray, ray.put(data)
        self._task = ray.remote(_run_on_node)

    def check(self, job: Job) -> None:
        largest = max(node["memory"] for node in self._nodes)
        check_job_memory(job, footprint(job, self._threads).host, largest, "the largest node")

    def run(self, job: Job, resume: Resume, progress: Progress) -> Generator[Event]:
        """A job whose node dies goes on elsewhere, from its latest checkpoint."""
        self.check(job)
        faults, failures, counted = self._ray.exceptions, 0, 0
        while True:
            try:
                for event in self._attempt(job, resume):
                    if isinstance(event, Checkpoint):
                        failures = 0
                    elif event.epoch > counted:
                        counted = event.epoch
                        progress(job.images_per_epoch)
                    yield event
                return
            except faults.RayTaskError as error:
                cause = str(error.cause).partition("\n")[0] or type(error.cause).__name__
                raise ClausewrightError(f"specialist {job.recipe.name!r} failed on a node: {cause}") from error
            except faults.RayError as error:
                failures += 1
                require(
                    failures < _ATTEMPTS,
                    f"specialist {job.recipe.name!r} lost its Ray worker {failures} times in a row "
                    f"({type(error).__name__}); see the cluster's logs",
                )

    def _attempt(self, job: Job, resume: Resume) -> Iterator[Event]:
        self.stop_if_asked()
        view = job.view
        task = self._task.options(
            num_cpus=self._cores,
            num_gpus=int(self._on_gpu),
            memory=footprint(job, self._threads).host,
            max_retries=0,
        )
        events = task.remote(
            job,
            self._data,
            resume(),
            Worker(self._threads, 0 if self._on_gpu else None),  # Ray shows a task only its own GPU
            {view.name: host_function(view.name)} if isinstance(view, HostView) else {},
            version("clausewright"),
        )
        try:
            while True:
                self.stop_if_asked()
                if self._ray.wait([events], timeout=_POLL_SECONDS)[0]:
                    reference = next(events, None)
                    if reference is None:
                        return
                    yield self._ray.get(reference)
        finally:
            self._ray.cancel(events)


@contextmanager
def _connect(address: str, data: JobData, device: str, threads: int | None) -> Iterator[RayExecutor]:
    """Connects to the cluster, unless the program has called `ray.init` itself."""
    require(find_spec("ray"), "Ray is not installed; install Clausewright with its ray extra")
    # Under `uv run`, Ray would otherwise upload the current folder, data and all, to every node.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    # It would also go on trying an address that does not answer for ten minutes.
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")
    import ray

    ours = not ray.is_initialized()
    if ours:
        with naming(f"cannot reach a Ray cluster at {address}"):
            if address != "auto":
                host, _, port = address.rpartition(":")
                require(host and port.isdigit() and "/" not in host, "give auto, or the head node's HOST:PORT")
                # A mistyped address fails here at once, with its cause.
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    try:
        yield RayExecutor(ray, data, device, threads)
    finally:
        if ours:
            ray.shutdown()


def _run_on_node(
    job: Job, data: JobData, saved: Checkpoint | None, worker: Worker, views: dict[str, Any], wanted: str
) -> Iterator[Event]:
    installed = version("clausewright")
    require(installed == wanted, f"it has Clausewright {installed}; install {wanted} on every node")
    for name, function in views.items():
        register_host_view(name, function)
    yield from job.run(data, lambda: saved, worker, no_progress)
