"""What every pool of workers does."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import TypeVar

from clausewright.parallel import Progress

from ..job import Event, Job, Resume

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool(ABC):
    device: str
    """"cpu" or "cuda"."""
    description: str
    """What was chosen, for the user."""
    width: int
    """How many jobs it takes to fill the pool."""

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
