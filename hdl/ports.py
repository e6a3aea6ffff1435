"""What a core looks like from outside."""

import msgspec
from amaranth import signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from clausewright import Composite
from clausewright.arrays import Shape
from clausewright.views import HostView

PIXELS = "pixels"
RESULTS = "results"


class InputStream(msgspec.Struct, frozen=True):
    """An image, or a host view of it, as one beat for each pixel in raster order."""

    name: str
    shape: Shape
    host_view: HostView | None
    """The view whose bits the host must compute and feed here; None for raw pixels."""

    @property
    def beats(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def payload_bits(self) -> int:
        return self.shape[2] * (8 if self.host_view is None else 1)


class Ports(msgspec.Struct, frozen=True):
    inputs: tuple[InputStream, ...]
    classes: int
    sum_bits: int
    cycles_per_image: int
    """Clocks from one image to the next, when no stream waits."""
    latency: int
    """Clocks from an image's first beat to its last result, in an idle core when no stream waits."""

    @property
    def result(self) -> data.StructLayout:
        return result_layout(self.classes, self.sum_bits)

    @property
    def signature(self) -> wiring.Signature:
        inputs = {each.name: In(stream.Signature(each.payload_bits)) for each in self.inputs}
        return wiring.Signature({**inputs, RESULTS: Out(stream.Signature(self.result))})


def result_layout(classes: int, sum_bits: int) -> data.StructLayout:
    """One class's beat. On the `last` of an image, `best` is its class."""
    return data.StructLayout({"sum": signed(sum_bits), "best": range(classes), "last": 1})


def host_views(model: Composite) -> list[HostView]:
    """The views that the core cannot compute. The k-th is fed as bits on the stream `bits<k>`."""
    return [each.host_view for each in input_streams(model) if each.host_view is not None]


def input_streams(model: Composite) -> tuple[InputStream, ...]:
    shapes: dict[HostView, Shape] = {}
    for specialist in model.specialists:
        if isinstance(specialist.view, HostView):
            specialist.check_view_shape(shapes.setdefault(specialist.view, specialist.clauses.geometry.shape))
    streams = [InputStream(f"bits{index}", shape, view) for index, (view, shape) in enumerate(shapes.items())]
    if any(specialist.view not in shapes for specialist in model.specialists):
        streams.insert(0, InputStream(PIXELS, model.image_shape, None))
    return tuple(streams)
