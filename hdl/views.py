# amaranth: UnusedElaboratable=no
"""A streaming view's operations, in gates."""

from collections.abc import Sequence

from amaranth import Module, Shape
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from clausewright import arrays
from clausewright.views import Compare, Stencil, StreamingView
from clausewright.views.graph import PIXEL_BOUNDS, Bounds

from .linear_map import Combination, Field, LinearMap
from .neighbourhood import Neighbourhood
from .pipeline import concatenate


def view_blocks(view: StreamingView, image_shape: arrays.Shape) -> dict[str, wiring.Component]:
    """The blocks of a `Chain` from a pixel, channel 0 in the lowest byte, to its planes, plane 0 lowest."""
    blocks: dict[str, wiring.Component] = {}
    shape, bounds = image_shape, PIXEL_BOUNDS
    for index, operation in enumerate(view.operations):
        if isinstance(operation, Stencil):
            blocks |= {f"{name}{index}": block for name, block in _stencil(operation, shape, bounds).items()}
            bounds = operation.output_bounds(bounds)
        else:
            blocks[f"compare{index}"] = Comparator(operation, _channels(bounds, shape[2]))
    return blocks


class Comparator(wiring.Component):
    """`Compare`. It has no register, because a window's follows it."""

    latency = 0

    def __init__(self, compare: Compare, channels: Sequence[Field]) -> None:
        self._levels, self._channels = compare.levels, channels
        planes = len(channels) * len(compare.levels)
        super().__init__({"i": In(stream.Signature(_end(channels))), "o": Out(stream.Signature(planes))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        values = [channel.of(self.i.payload) for channel in self._channels]
        planes = concatenate([value >= int(level) for value in values for level in self._levels])
        m.d.comb += [self.o.payload.eq(planes), self.o.valid.eq(self.i.valid), self.i.ready.eq(self.o.ready)]
        return m


def _stencil(stencil: Stencil, shape: arrays.Shape, bounds: Bounds) -> dict[str, wiring.Component]:
    """Columns are summed before rows, so that the line buffers hold the narrower values."""
    height, width, channels = shape
    vertical, horizontal = _fold(stencil.vertical, height), _fold(stencil.horizontal, width)
    blocks: dict[str, wiring.Component] = {}

    pixels = _channels(bounds, channels)
    column_bounds = Stencil(stencil.vertical, (1,)).output_bounds(bounds)
    column_sums = _channels(column_bounds, channels)
    # The pixel itself travels beside its column's sum.
    centres = _channels(bounds, channels, _end(column_sums)) if stencil.centre else []
    beat = _end(pixels)
    combinations = [Combination(_holding(column_bounds), _terms(vertical, pixel, beat)) for pixel in pixels]
    if centres:
        combinations += [Combination(p.shape, _terms(_centred(1, vertical), p, beat)) for p in pixels]
    if len(vertical) > 1:
        blocks["column"] = Neighbourhood(beat, len(vertical) // 2, height, width)
    blocks["column_sum"] = LinearMap(beat * len(vertical), combinations)

    beat = _end(column_sums + centres)
    terms = [_terms(horizontal, column_sum, beat) for column_sum in column_sums]
    for channel, centre in enumerate(centres):
        terms[channel] += _terms(_centred(stencil.centre, horizontal), centre, beat)
    result = _holding(stencil.output_bounds(bounds))
    if len(horizontal) > 1:
        blocks["row"] = Neighbourhood(beat, len(horizontal) // 2, width, 1)
    blocks["row_sum"] = LinearMap(beat * len(horizontal), [Combination(result, each) for each in terms])
    return blocks


def _fold(taps: Sequence[int], length: int) -> list[int]:
    """Taps that reach past the image from every pixel always see the border, so they merge into one."""
    spare = len(taps) // 2 - (length - 1)
    if spare <= 0:
        return list(taps)
    folded = list(taps[spare:-spare])
    folded[0] += sum(taps[:spare])
    folded[-1] += sum(taps[-spare:])
    return folded


def _centred(factor: int, taps: Sequence[int]) -> list[int]:
    """As many taps, with `factor` in the middle and zeros around it."""
    zeros = [0] * (len(taps) // 2)
    return [*zeros, factor, *zeros]


def _terms(taps: Sequence[int], field: Field, beat: int) -> list[tuple[int, Field]]:
    """Each tap with `field` of its own neighbour, where a neighbour is `beat` bits."""
    return [(int(tap), Field(index * beat + field.offset, field.shape)) for index, tap in enumerate(taps)]


def _holding(bounds: Bounds) -> Shape:
    return Shape.cast(range(bounds[0], max(bounds[1], 1) + 1))


def _channels(bounds: Bounds, count: int, offset: int = 0) -> list[Field]:
    shape = _holding(bounds)
    return [Field(offset + channel * shape.width, shape) for channel in range(count)]


def _end(fields: Sequence[Field]) -> int:
    return fields[-1].offset + fields[-1].shape.width
