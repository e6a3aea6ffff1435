"""Vectors of 64 signed numbers, of 16 or 32 bits, for Numba kernels. `simd.load` and `simd.store` move them."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 64
TILE = 16
"""Bytes of each image that `transpose_tile` takes."""

_I8, _I32, _I64 = (ir.IntType(bits) for bits in (8, 32, 64))


class NumbersType(types.Type):
    def __init__(self, bits: int) -> None:
        self.bits = bits
        super().__init__(f"int{bits}x{LANES}")


@register_model(NumbersType)
class _NumbersModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numbers: NumbersType) -> None:
        super().__init__(manager, numbers, ir.VectorType(ir.IntType(numbers.bits), LANES))


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(lanes))


def _broadcast(builder: Any, value: Any, vector_type: Any) -> Any:
    first = builder.insert_element(vector_type(ir.Undefined), builder.trunc(value, vector_type.element), _I32(0))
    return _shuffle(builder, first, first, [0] * LANES)


@intrinsic(prefer_literal=True)
def zeros(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return NumbersType(bits.literal_value)(bits), emit


@intrinsic
def filled(_: Any, value: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(builder, arguments[0], arguments[1].type)

    return like(types.int64, like), emit


@intrinsic
def resized(_: Any, numbers: Any, like: Any) -> Any:
    """The same numbers, with as many bits as those of `like`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if numbers == like:
            return arguments[0]
        return (builder.sext if numbers.bits < like.bits else builder.trunc)(arguments[0], arguments[1].type)

    return like(numbers, like), emit


@intrinsic
def at_least(_: Any, numbers: Any, levels: Any) -> Any:
    """An int64 with bit i set where lane i reaches its level."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.icmp_signed(">=", *arguments), _I64)

    return types.int64(numbers, numbers), emit


@intrinsic
def store_word(_: Any, octets: Any, index: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(octets)(context, builder, arguments[0]).data
        builder.store(arguments[2], builder.bitcast(builder.gep(data, [arguments[1]]), _I64.as_pointer()), align=1)

    return types.void(octets, types.int64, types.int64), emit


@intrinsic
def transpose_tile(_: Any, octets: Any, starts: Any, offset: Any, numbers: Any, places: Any) -> Any:
    """Sets `numbers[places[offset + j] + i]`, of 16 bits, to `octets[starts[i] + offset + j]`, for j below `TILE`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(array: int, index: Any, pointee: Any) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())

        def piece(lane: int) -> Any:
            start = builder.add(builder.load(address(1, _I64(lane), _I64)), arguments[2])
            return builder.load(address(0, start, ir.VectorType(_I8, TILE)), align=1)

        def joined(first: Any, second: Any) -> Any:
            return _shuffle(builder, first, second, list(range(2 * first.type.count)))

        # A row holds a row of each of four squares. Four rounds of interleaving turn them all over.
        rows = [
            joined(joined(piece(row), piece(row + TILE)), joined(piece(row + 2 * TILE), piece(row + 3 * TILE)))
            for row in range(TILE)
        ]
        low = [lane // TILE * TILE + lane % TILE // 2 + lane % 2 * LANES for lane in range(LANES)]
        halves = low, [lane + TILE // 2 for lane in low]
        for _ in range(4):
            pairs = zip(rows[: TILE // 2], rows[TILE // 2 :], strict=True)
            rows = [_shuffle(builder, first, second, half) for first, second in pairs for half in halves]
        for index, row in enumerate(rows):
            place = builder.load(address(4, builder.add(arguments[2], _I64(index)), _I64))
            widened = builder.zext(row, ir.VectorType(ir.IntType(16), LANES))
            builder.store(widened, address(3, place, widened.type), align=1)

    return types.void(octets, starts, types.int64, numbers, places), emit


def _lanewise(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda context, builder, signature, arguments: instruction(builder, *arguments)

    return intrinsic(typed)


plus = _lanewise(lambda builder, left, right: builder.add(left, right))
times = _lanewise(lambda builder, left, right: builder.mul(left, right))
shifted = _lanewise(lambda builder, left, right: builder.ashr(left, right))
least = _lanewise(lambda builder, left, right: builder.select(builder.icmp_signed("<", left, right), left, right))
greatest = _lanewise(lambda builder, left, right: builder.select(builder.icmp_signed(">", left, right), left, right))
