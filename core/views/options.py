"""Checks a view's options against the signature of the function that takes them."""

import inspect
import sys
from collections.abc import Callable, Mapping
from textwrap import shorten
from types import SimpleNamespace
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from ..errors import ClausewrightError, require

_Finite = Annotated[float, msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)]  # JSON has no others
_Scalar = bool | int | _Finite | str

Option = _Scalar | tuple[_Scalar, ...] | None
"""What a model file can hold as a host view's option."""


def between(low: float, high: float) -> msgspec.Meta:
    """For `Annotated`: the range of an option."""
    kind = "whole number" if isinstance(low, int) else "number"
    return msgspec.Meta(ge=low, le=high, description=f"a {kind} from {low} to {high}")


def checked_options(view: str, function: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option of `function`: the given value as its annotated type, or else the default.

    A host view's first parameter takes the images, and a fitted view's their shape. Others' are all keyword-only.
    """
    parameters = list(inspect.signature(function).parameters.values())
    if parameters and parameters[0].kind != inspect.Parameter.KEYWORD_ONLY:
        del parameters[0]
    named = {p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters)
    allowed = f"use {', '.join(named)}" if named else "it takes none"
    for key in given:
        require(key in named or takes_any, f"view {view!r} has no option {key!r}; {allowed}")
    options = dict(given)
    for key, parameter in named.items():
        value = given.get(key, parameter.default)
        require(value is not parameter.empty, f"view {view!r} needs the option {key!r}")
        options[key] = converted(view, key, value, _annotated_type(function, parameter))
    return options


def converted(view: str, key: str, value: Any, kind: Any) -> Any:
    """`value` as the type `kind`. Lists, tables and NumPy's numbers are accepted for what they spell."""
    try:
        return msgspec.convert(msgspec.to_builtins(value, enc_hook=_from_numpy), kind)
    except RecursionError as error:
        raise ClausewrightError(f"view {view!r} has {key} nested too deep to read; use fewer levels") from error
    except (msgspec.ValidationError, TypeError) as error:
        shown = shorten(repr(value), 200, placeholder=" …")
        rule = _rule(kind)
        # In a list, msgspec's own words say which item is at fault.
        advice = f"{error}; {rule}" if rule and isinstance(value, list | tuple) else rule or error
        raise ClausewrightError(f"view {view!r} cannot take {key} = {shown}; {advice}") from error


def _annotated_type(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty:
        return Option
    # Resolved alone, since the function's other annotations may name types that only a type checker imports.
    holder = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
    names = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})  # or a partial's
    return get_type_hints(holder, names, include_extras=True)[parameter.name]


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a model file cannot hold a {type(value).__name__}")


def _rule(kind: Any) -> str | None:
    if kind == Option:
        return "use a finite number, a Boolean, a string, or a list of them"
    if get_origin(kind) is Literal:
        return f"use {' or '.join(map(repr, get_args(kind)))}"
    for note in getattr(kind, "__metadata__", ()):
        if isinstance(note, msgspec.Meta) and note.description:
            return f"use {note.description}"
    return None
