"""Runs jobs on a Ray cluster. Checkpoints come back to this host, so the nodes need no shared disk."""

import logging
import os
import socket
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from clausewright import ClausewrightError
from clausewright.errors import naming, require
from clausewright.parallel import Progress, no_progress, thread_count
from clausewright.views import HostView, host_function, register_host_view

from ..devices import Worker, uses_gpu
from ..job import Checkpoint, Event, Job, JobData, Resume
from ..memory import check_fits, footprint
from .pool import Pool

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.25
_ATTEMPTS = 4  # in a row without a new checkpoint


@contextmanager
def connect(address: str, data: JobData, device: str, threads: int | None) -> Iterator["ClusterPool"]:
    """A program that has called `ray.init` itself keeps that connection."""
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
        yield ClusterPool(ray, data, device, threads)
    finally:
        if ours:
            ray.shutdown()


class ClusterPool(Pool):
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
        check_fits(job, footprint(job, self._threads).host, largest, "the largest node")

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


def _run_on_node(
    job: Job, data: JobData, saved: Checkpoint | None, worker: Worker, views: dict[str, Any], wanted: str
) -> Iterator[Event]:
    installed = version("clausewright")
    require(installed == wanted, f"it has Clausewright {installed}; install {wanted} on every node")
    for name, function in views.items():
        register_host_view(name, function)
    yield from job.run(data, lambda: saved, worker, no_progress)
