"""The software beside the bench: it supplies pages of input and keeps the results, in every simulator."""

from collections.abc import Callable

import msgspec
import numpy as np

from clausewright.arrays import Images, describe_shape
from clausewright.errors import require
from clausewright.hdl import Ports
from clausewright.hdl.ports import InputStream
from clausewright.parallel import batches

from .paging import Paging

_VIEW_BATCH = 256

Read = Callable[[str], int | None]
"""The value on one of the bench's ports, or None if any bit of it is X or Z."""
Write = Callable[[str, int], object]


class Job(msgspec.Struct, frozen=True):
    ports: Ports
    images: int
    stimulus: dict[str, bytes]
    """Every beat of each input stream."""


class Outcome(msgspec.Struct):
    beats: list[int] = []
    fault: str | None = None
    """How the core broke the rules of its streams, if it did."""


def make_job(ports: Ports, images: Images) -> Job:
    return Job(ports, len(images), {each.name: _stimulus(each, images) for each in ports.inputs})


def _stimulus(stream: InputStream, images: Images) -> bytes:
    view = stream.host_view
    if view is None:
        return images.tobytes()
    parts = []
    for batch in batches(len(images), _VIEW_BATCH):
        bits = view.planes(images[batch]).transpose(0, 2, 3, 1)
        require(
            bits.shape[1:] == stream.shape,
            f"view {view.name!r} gives {describe_shape(bits.shape[1:])} bits, "
            f"but the model's clauses are for {describe_shape(stream.shape)}",
        )
        parts.append(np.packbits(bits, axis=3, bitorder="little").tobytes())
    return b"".join(parts)


class Host:
    def __init__(self, job: Job, read: Read, write: Write) -> None:
        self._job, self._read, self._write = job, read, write
        self._page_bytes = {each.name: Paging.of_input(each).bits // 8 for each in job.ports.inputs}
        self._shown: dict[str, int] = {}
        self._results = Paging.of_results(job.ports)
        self.outcome = Outcome()

    @property
    def images_done(self) -> int:
        return min(self._job.images, len(self.outcome.beats) // self._job.ports.classes)

    def serve(self) -> bool:
        """Call it between clock edges, at the start and whenever `wake` changes, until it gives False."""
        try:
            self._known("unknown")  # it is 0, or X once any output has been
            if self._known("unsteady"):
                self.outcome.fault = "changed a result before it was taken"
                return False
            self._turn_pages()
            self._keep_results()
            return not self._known("finished")
        except _UnknownBitsError:
            self.outcome.fault = "drove X or Z on an output"
            return False

    def _turn_pages(self) -> None:
        for name, size in self._page_bytes.items():
            page = self._known(f"{name}_wanted")
            if page != self._shown.get(name):
                content = self._job.stimulus[name][page * size : (page + 1) * size]
                self._write(f"{name}_page", int.from_bytes(content, "little"))
                self._shown[name] = page

    def _keep_results(self) -> None:
        beats, slots, bits = self.outcome.beats, self._results.beats, self._results.slot_bits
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
