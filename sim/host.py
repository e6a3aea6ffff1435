"""The software beside the bench: it keeps the results, in every simulator."""

from collections.abc import Callable

import msgspec

from clausewright.hdl import Ports

_PAGE_BITS = 2048  # the widest value that every Verilator hands to cocotb
_PAGE_IMAGES = 16  # enough to make Python's share of the time small

Read = Callable[[str], int | None]
"""The value on one of the bench's ports, or None if any bit of it is X or Z."""


class Job(msgspec.Struct, frozen=True):
    ports: Ports
    images: int


class Outcome(msgspec.Struct):
    beats: list[int] = []
    fault: str | None = None
    """How the core broke the rules of its streams, if it did."""
    cycles_per_image: int | None = None
    latency: int | None = None
    verdict: int | None = None


def page_beats(ports: Ports) -> int:
    """How many results the bench holds for its host: a power of two."""
    return 1 << min(_PAGE_BITS // ports.result.size, _PAGE_IMAGES * ports.classes).bit_length() - 1


class Host:
    def __init__(self, job: Job, read: Read) -> None:
        self._job, self._read = job, read
        self._slots, self._slot_bits = page_beats(job.ports), job.ports.result.size
        self.outcome = Outcome()

    @property
    def images_done(self) -> int:
        return min(self._job.images, len(self.outcome.beats) // self._job.ports.classes)

    def serve(self) -> bool:
        """Call it once the bench has settled after each change of `wake`, until it gives False."""
        try:
            self._known("unknown")  # it is 0, or X once any output has been
            if self._known("unsteady"):
                self.outcome.fault = "changed a result before it was taken"
                return False
            self._keep_results()
            if not self._known("finished"):
                return True
        except _UnknownBitsError:
            self.outcome.fault = "drove X or Z on an output"
            return False
        for port in ("cycles_per_image", "latency", "verdict"):
            setattr(self.outcome, port, self._read(port) or None)
        return False

    def _keep_results(self) -> None:
        beats, slots, bits = self.outcome.beats, self._slots, self._slot_bits
        if new := self._known("received") - len(beats):
            page = self._known("collected")
            beats.extend(page >> slot * bits & (1 << bits) - 1 for slot in range(slots - new, slots))

    def _known(self, port: str) -> int:
        value = self._read(port)
        if value is None:
            raise _UnknownBitsError
        return value


class _UnknownBitsError(Exception):
    pass
