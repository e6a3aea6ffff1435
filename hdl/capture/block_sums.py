"""Crops a frame, and sums each field over each block."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value

from clausewright.capture import Camera
from clausewright.capture.camera import Axis
from clausewright.errors import require

from ..circuit.line_delay import separate_ports
from ..pipeline import delayed, registered, wire
from .stage import counter


class _Place(NamedTuple):
    """Where the present pixel lies, across the frame or down it."""

    last: Value
    in_block: Value
    opens_block: Value
    closes_block: Value


class BlockSums:
    """Registers sum a block's row. A line of memory holds the sums of the rows above, a word for each block."""

    def __init__(self, camera: Camera) -> None:
        self._camera, masks = camera, [field.mask for field in camera.colouring.fields]
        self.most = [mask * camera.area for mask in masks]
        self.stages = int(camera.area > 1)
        self._lined = camera.block > 1 and camera.width > 1  # or else the registers sum the whole block
        require(
            not self._lined or camera.frame_width > 2,
            "gates cannot sum the columns of a frame that is two pixels wide; use wider frames",
        )
        self._row_bits = [(most // camera.block if self._lined else most).bit_length() for most in self.most]
        self._line_bits = sum(most.bit_length() for most in self.most) * self._lined
        self.memories = [(self._line_bits, camera.width)] * self._lined

    def parts(self) -> Counter[str]:
        camera = self._camera
        sizes = [camera.frame_width, camera.frame_height, *[camera.width] * 2 * self._lined]
        for axis in camera.down, camera.across:
            sizes += [axis.block, 2 * axis.gaps[2] if axis.is_spread else 1]
        return Counter(
            {
                "counter bits": sum((size - 1).bit_length() for size in sizes),
                "adder bits": sum(self._row_bits) * self.stages + self._line_bits,
            }
        )

    def build(
        self, m: Module, values: Sequence[Signal], valid: Value, totals: Sequence[Signal]
    ) -> tuple[Sequence[Value], Value]:
        """The sums so far, and whether they are a whole block's. `totals` must hold them a clock later."""
        camera = self._camera
        x = _axis(m, "x", valid, camera.frame_width, camera.across)
        y = _axis(m, "y", valid & x.last, camera.frame_height, camera.down)
        counted = wire(m, "counted", valid & x.in_block & y.in_block)
        if camera.area == 1:
            return values, counted
        rows = [Signal(bits, name="row_sum", reset_less=True) for bits in self._row_bits]
        fresh = x.opens_block & (self._lined | y.opens_block)
        with m.If(counted):
            m.d.sync += [row.eq(Mux(fresh, value, row + value)) for row, value in zip(rows, values, strict=True)]
        closing = wire(m, "closing", counted & x.closes_block)
        whole = delayed(m, closing & y.closes_block, 1)
        if not self._lined:
            return rows, whole

        # A block's word is written up to three clocks after it is read, and its next row comes later still.
        write, read = separate_ports(m, "line", self._line_bits, camera.width)
        m.d.comb += [write.en.eq(delayed(m, closing, 2)), write.data.eq(Cat(totals))]
        m.d.comb += read.addr.eq(counter(m, "reading", closing, camera.width)[0])
        m.d.comb += write.addr.eq(counter(m, "writing", write.en, camera.width)[0])
        above = [Signal.like(total, name="above") for total in totals]
        if camera.across.block > 1:
            m.d.comb += Cat(above).eq(registered(m, Mux(y.opens_block, 0, read.data)))
        else:  # the address changes with every pixel, so its word comes a clock later
            m.d.comb += Cat(above).eq(Mux(delayed(m, y.opens_block, 1), 0, read.data))
        return [first + second for first, second in zip(above, rows, strict=True)], whole


def _axis(m: Module, name: str, step: Value, size: int, crop: Axis) -> _Place:
    place, last = counter(m, name, step, size)
    inside, opens = Signal(name=f"{name}_inside", init=crop.start == 0), Signal(name=f"{name}_opens", init=1)
    skipped = Signal(name=f"{name}_skipped") if crop.is_spread else Const(0)
    taken = inside & ~skipped
    _, closes = counter(m, f"{name}_in_block", step & taken, crop.block)
    with m.If(step & taken):
        m.d.sync += opens.eq(closes)
    if crop.is_spread:
        rise, first, run = crop.gaps
        error = Signal(range(run), name=f"{name}_error", init=first)
        overflows = error >= run - rise
        with m.If(step):
            m.d.sync += skipped.eq(taken & closes & overflows)
        with m.If(step & taken & closes):
            m.d.sync += error.eq(error + Mux(overflows, rise - run, rise))
    if crop.span < size:
        with m.If(step):
            m.d.sync += inside.eq(Mux(inside, place != crop.stop - 1, place == (crop.start - 1) % size))
    return _Place(last, taken, opens, closes)
