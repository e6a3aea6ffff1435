"""The gates that turn a camera's frame into an image, a pixel a clock: unpacking, cropping, binning and colours."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value

from clausewright.capture import Camera
from clausewright.capture.camera import Axis, BitField
from clausewright.errors import require

from ..circuit import Circuit, Delays, Node, NodeKind, Tap, Wire, circuit_memories, circuit_parts
from ..cost import Chip, Cost, ram_cost
from ..datapath import Datapath, plus
from ..pipeline import counter, delayed, dual_port_ram, registered, wire
from .stage import CaptureStage, StageOutputs


class _Place(NamedTuple):
    """The position of the current pixel along one axis of the frame."""

    last: Value
    in_block: Value
    opens_block: Value
    closes_block: Value


class _BlockSums:
    """Crops a frame, and sums each field of the pixel format over each block.

    Registers sum one row of a block. A line buffer, with a word for each block, holds the sums of the rows above.
    """

    def __init__(self, camera: Camera) -> None:
        self._camera, masks = camera, [field.mask for field in camera.colour_matrix.fields]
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
        """Returns the sums so far, and whether they are a whole block's. `totals` must hold them a clock later."""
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
        write, read = dual_port_ram(m, "line", self._line_bits, camera.width)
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


class _ColourMatrix:
    """Converts a block's sums into a pixel's channels, by shifts and additions."""

    def __init__(self, camera: Camera) -> None:
        (fields, weights, self._offsets, self._shift), circuit = camera.colour_matrix, Circuit()
        most = [field.mask * camera.area for field in fields]
        self._inputs = [circuit.number(Node(NodeKind.INPUT, (), (k,), (0, top))) for k, top in enumerate(most)]
        self._channels = [
            circuit.weighted_sum([(w, Wire(node, 0)) for w, node in zip(row, self._inputs, strict=True) if w])
            for row in weights
        ]
        self._time = max(wire.time for wire in self._channels)
        self._delays = Delays(circuit, [wire.at(self._time) for wire in self._channels])
        self._ranges = []
        for row, offset in zip(weights, self._offsets, strict=True):
            terms = [weight * top for weight, top in zip(row, most, strict=True)]
            low, high = (offset + sum(pick(term, 0) for term in terms) >> self._shift for pick in (min, max))
            self._ranges.append(range(min(low, 0), max(high, 255) + 1))
        self._clips = any(each != range(256) for each in self._ranges)
        self.stages = 1 + self._time + 1 + self._clips
        self.memories = circuit_memories(self._delays)

    def parts(self) -> Counter[str]:
        bits = 8 * len(self._channels)
        rounding = "adder bits" if any(self._offsets) else "delay bits"
        return circuit_parts(self._delays) + Counter({rounding: bits, "multiplexer bits": bits * self._clips})

    def build(self, m: Module, sums: Sequence[Value]) -> tuple[Value, Value]:
        """Returns the pixel, and the registers that hold `sums` a clock later."""
        datapath = Datapath(m, self._delays, Const(1), lambda node: sums[node.constants[0]])
        channels = []
        for channel, offset, bounds in zip(self._channels, self._offsets, self._ranges, strict=True):
            value = Signal(bounds, name="channel", reset_less=True)
            total = plus(Const(offset), (channel.factor, datapath.number(channel.at(self._time))))
            m.d.sync += value.eq(total.shift_right(self._shift))
            channels.append(registered(m, _clipped(value)) if self._clips else value)
        return Cat(channels), datapath.gather([Tap(node, 0) for node in self._inputs])


def _clipped(value: Value) -> Value:
    below = value[-1] if value.shape().signed else Const(0)
    return Mux(below, 0, Mux(value[8:].any(), 255, value[:8])) if len(value) > 8 else value


class CameraStage(CaptureStage):
    beat_clocks = 1
    capture: Camera

    def __init__(self, camera: Camera) -> None:
        self.capture, self._fields = camera, camera.colour_matrix.fields
        self._paired = any(field.of != "own" for field in self._fields)
        self._sums, self._colours = _BlockSums(camera), _ColourMatrix(camera)
        rows, columns = camera.down.pixels[:, -1], camera.across.pixels[:, -1]
        stages = 1 + self._paired + self._sums.stages + self._colours.stages
        self.offers = (camera.frame_width * rows[:, None] + columns).ravel() + stages

    def parts(self) -> Counter[str]:
        unpacking = sum(field.bits for field in self._fields) + 8 * self.capture.input_shape[2] * self._paired
        return Counter({"capture": 1, "delay bits": unpacking}) + self._sums.parts() + self._colours.parts()

    def memory_cost(self, chip: Chip) -> Cost:
        return sum((ram_cost(chip, *shape) for shape in (*self._sums.memories, *self._colours.memories)), Cost())

    def build(self, m: Module, beat: Value, offered: Value) -> StageOutputs:
        octets = [beat[start : start + 8] for start in range(0, len(beat), 8)]
        word = wire(m, "word", Cat(octets[::-1] if self.capture.pixel_format.byte_order == "big" else octets))
        values, valid = (_unpack_pairs if self._paired else _unpack)(m, self._fields, word, offered)
        totals = [Signal(range(most + 1), name="total") for most in self._sums.most]
        sums, finishing = self._sums.build(m, values, valid, totals)
        pixel, held = self._colours.build(m, sums)
        m.d.comb += Cat(totals).eq(held)
        return StageOutputs(Value.cast(1), pixel, delayed(m, finishing, self._colours.stages))


def _unpack(m: Module, fields: Sequence[BitField], word: Value, offered: Value) -> tuple[list[Signal], Value]:
    return [registered(m, _bits(word, field)) for field in fields], delayed(m, offered, 1)


def _unpack_pairs(m: Module, fields: Sequence[BitField], word: Value, offered: Value) -> tuple[list[Signal], Value]:
    """An even pixel waits for the odd one, which then follows it whether or not more input comes."""
    odd, before = Signal(), Signal.like(word, name="before", reset_less=True)
    with m.If(offered):
        m.d.sync += [odd.eq(~odd), before.eq(word)]
    values = [Signal(field.bits, name=field.of, reset_less=True) for field in fields]
    for field, value in zip(fields, values, strict=True):
        with m.If(True if field.of == "own" else odd):
            m.d.sync += value.eq(_bits(word if field.of == "odd" else before, field))
    paired = wire(m, "paired", offered & odd)
    return values, delayed(m, paired | delayed(m, paired, 1), 1)


def _bits(word: Value, field: BitField) -> Value:
    return word[field.shift : field.shift + field.bits]
