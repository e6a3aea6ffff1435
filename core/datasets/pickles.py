"""Reads the plain data in a pickle. What it names is never imported, and what it would call is only written down."""

import pickletools
from dataclasses import dataclass
from typing import Any

from ..errors import ClausewrightError, require

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = ("INT", "LONG", "STRING", "UNICODE", "BYTES", "BYTEARRAY", "FLOAT", "GLOBAL")
_TAKES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "STACK_GLOBAL": 2, "REDUCE": 2, "BUILD": 1, "APPEND": 1, "SETITEM": 2}
_TAKES_TO_MARK = ("TUPLE", "LIST", "DICT", "APPENDS", "SETITEMS")
_MAX_STEPS = 1 << 21


@dataclass(repr=False, eq=False)
class Call:
    """An object that unpickling would have made."""

    arguments: Any
    state: Any = None


def read_pickle(content: bytes) -> Any:
    """Lists, tuples, numbers, text, bytes, `Call`s, and dictionaries with keys of text."""
    try:
        return _interpret(content)
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ClausewrightError("it is damaged, or is no pickle of plain data") from error


def as_text(value: Any) -> str:
    require(isinstance(value, str | bytes), "it has a name that is not text")
    return value.decode() if isinstance(value, bytes) else value


def _called(arguments: Any) -> Call | bytes:
    match arguments:
        case (str(text), "latin1"):  # how bytes are written, up to protocol 2
            return text.encode("latin-1")
    return Call(arguments)


def _interpret(content: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    for step, (opcode, argument, _) in enumerate(pickletools.genops(content)):
        require(step < _MAX_STEPS, "it holds too many objects to be a batch of CIFAR")
        name = opcode.name
        start = marks.pop() if name in _TAKES_TO_MARK else len(stack) - _TAKES.get(name, 0)
        taken, stack[start:] = stack[start:], []
        if name in ("LIST", "EMPTY_LIST", "DICT", "EMPTY_DICT"):
            stack.append([] if name.endswith("LIST") else {})
        if name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name.startswith(("TUPLE", "STACK_GLOBAL")):
            stack.append(tuple(taken))
        elif any(word in name for word in _LITERALS):
            stack.append(argument)
        elif name.endswith(("LIST", "APPEND", "APPENDS")):
            stack[-1].extend(taken)
        elif name.endswith(("DICT", "SETITEM", "SETITEMS")):
            stack[-1].update(zip(map(as_text, taken[::2]), taken[1::2], strict=True))
        elif name.endswith(("PUT", "MEMOIZE")):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[argument])
        elif name == "MARK":
            marks.append(len(stack))
        elif name == "REDUCE":
            stack.append(_called(taken[1]))
        elif name == "BUILD":
            stack[-1].state = taken[0]
        else:
            require(name in ("PROTO", "FRAME", "STOP", "READONLY_BUFFER"), f"it holds more than plain data ({name})")
    return stack.pop()
