"""A camera's frame becomes an image, a pixel a clock: unpacking → crop → block sums → colours."""

from collections import Counter
from collections.abc import Sequence

from amaranth import Cat, Module, Signal, Value

from clausewright.capture import Camera
from clausewright.capture.camera import BitField

from ..cost import Chip, Cost, ram_cost
from ..pipeline import delayed, registered, wire
from .block_sums import BlockSums
from .colours import Colours
from .stage import Flow, Stage


class CameraStage(Stage):
    beat_clocks = 1
    capture: Camera

    def __init__(self, camera: Camera) -> None:
        self.capture, self._fields = camera, camera.colouring.fields
        self._paired = any(field.of != "own" for field in self._fields)
        self._sums, self._colours = BlockSums(camera), Colours(camera)
        rows, columns = camera.down.pixels[:, -1], camera.across.pixels[:, -1]
        stages = 1 + self._paired + self._sums.stages + self._colours.stages
        self.offers = (camera.frame_width * rows[:, None] + columns).ravel() + stages

    def parts(self) -> Counter[str]:
        unpacking = sum(field.bits for field in self._fields) + 8 * self.capture.input_shape[2] * self._paired
        return Counter({"capture": 1, "delay bits": unpacking}) + self._sums.parts() + self._colours.parts()

    def memory_cost(self, chip: Chip) -> Cost:
        return sum((ram_cost(chip, *shape) for shape in (*self._sums.memories, *self._colours.memories)), Cost())

    def build(self, m: Module, beat: Value, offered: Value) -> Flow:
        octets = [beat[start : start + 8] for start in range(0, len(beat), 8)]
        word = wire(m, "word", Cat(octets[::-1] if self.capture.pixel_format.byte_order == "big" else octets))
        values, valid = (_unpack_pairs if self._paired else _unpack)(m, self._fields, word, offered)
        totals = [Signal(range(most + 1), name="total") for most in self._sums.most]
        sums, finishing = self._sums.build(m, values, valid, totals)
        pixel, held = self._colours.build(m, sums)
        m.d.comb += Cat(totals).eq(held)
        return Flow(Value.cast(1), pixel, delayed(m, finishing, self._colours.stages))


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
