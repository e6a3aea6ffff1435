"""The barrier of the threads that share a class. One atomic word a step counts them, and adds up the class sum."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from clausewright.arrays import Integers
from clausewright.simd import inlined

# A word counts the arrivals in its low bits. Then come a flag, and the sum.
MOST_MEMBERS = 255
_TIMED_OUT = MOST_MEMBERS + 1
_SUM_SHIFT = 9
_WAKING = 8  # how much longer they wait for a member's first step, as its thread has to wake up

_X86 = platform.machine().lower() in ("x86_64", "amd64")
SPINS_A_MILLISECOND = 1 << (15 if _X86 else 21)
"""Roughly."""


def _word(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


@intrinsic
def _add(_: Any, words: Any, index: Any, value: Any) -> Any:
    """Gives the word as it was."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw("add", _word(context, builder, signature, arguments), arguments[2], "monotonic")

    return types.int64(words, types.int64, types.int64), emit


@intrinsic
def _replace(_: Any, words: Any, index: Any, old: Any, new: Any) -> Any:
    """Does nothing unless the word is `old`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.cmpxchg(_word(context, builder, signature, arguments), *arguments[2:], "monotonic")

    return types.void(words, types.int64, types.int64, types.int64), emit


@intrinsic
def _poll(_: Any, words: Any, index: Any) -> Any:
    """Reads the word, after a pause that leaves the core to its other thread."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if _X86:
            no_arguments = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, no_arguments, "llvm.x86.sse2.pause"), [])
        return builder.load_atomic(_word(context, builder, signature, arguments), "monotonic", 8)

    return types.int64(words, types.int64), emit


@inlined
def sum_at_barrier(words: Integers, step: int, part: int, members: int, timeout: int) -> tuple[bool, int]:
    """Waits for all the members, and returns whether they came and the sum of their parts. All get the same answer.

    A member that has spun `timeout` times ends the wait for all, since the late one has probably lost its core.
    """
    if step == 0:
        timeout *= _WAKING
    arrival = (part << _SUM_SHIFT) + 1
    word = _add(words, step, arrival) + arrival
    while word & MOST_MEMBERS != members and not word & _TIMED_OUT:
        timeout -= 1
        if timeout < 0:
            _replace(words, step, word, word | _TIMED_OUT)
        word = _poll(words, step)
    return not word & _TIMED_OUT, word >> _SUM_SHIFT
