"""Finds views by name."""

from collections.abc import Callable

from ..arrays import Planes
from ..errors import require

HostFunction = Callable[..., Planes]

_host_functions: dict[str, HostFunction] = {}


def register_host_view(name: str, function: HostFunction) -> None:
    _host_functions[name] = function


def host_function(name: str) -> HostFunction:
    require(name in _host_functions, f"there is no view called {name!r}")
    return _host_functions[name]
