"""Finds host views by name: built in, registered in this process, or installed as entry points."""

import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points

from ..arrays import Planes
from ..errors import ClausewrightError, require
from .fitted_views import FITTED_VIEWS
from .host import HOST_VIEWS
from .streaming import STREAMING_VIEWS

HostFunction = Callable[..., Planes]
"""Takes `Images`, then its options by keyword. It is called from several threads at once."""

ENTRY_POINT_GROUP = "clausewright.views"

_host_functions: dict[str, HostFunction] = dict(HOST_VIEWS)


def register_host_view(name: str, function: HostFunction) -> None:
    """Makes `function` the view called `name` in this process, in place of any registered before."""
    require(callable(function), f"view {name!r} is a {type(function).__name__}; give a function of the images")
    require(
        name not in STREAMING_VIEWS and HOST_VIEWS.get(name, function) is function,
        f"view {name!r} is built in, and models rely on its meaning; choose another name",
    )
    _host_functions[name] = function


def host_function(name: str) -> HostFunction:
    """The function behind the host view `name`. An entry point is imported on its first use."""
    if name not in _host_functions:
        register_host_view(name, _installed_function(name))
    return _host_functions[name]


def view_names() -> list[str]:
    """Every name that `make_view` knows."""
    return sorted({*STREAMING_VIEWS, *FITTED_VIEWS, *_host_functions, *entry_points(group=ENTRY_POINT_GROUP).names})


def has_host_function(name: str) -> bool:
    return name in _host_functions or _is_installed(name, tuple(sys.path))


@cache
def _is_installed(name: str, path: tuple[str, ...]) -> bool:
    """A look through the packages on `path` takes about 10 ms, and a training asks many times."""
    return bool(entry_points(group=ENTRY_POINT_GROUP, name=name))


def _installed_function(name: str) -> HostFunction:
    offers = {point.value: point for point in entry_points(group=ENTRY_POINT_GROUP, name=name)}
    require(name not in STREAMING_VIEWS, f"view {name!r} is a streaming view, and has no host function")
    require(
        offers,
        f"there is no view called {name!r}; use one of {', '.join(view_names())}, "
        "or install the package that provides it, or call register_host_view",
    )
    require(len(offers) == 1, f"view {name!r} is provided by {' and '.join(sorted(offers))}; uninstall one")
    [(target, point)] = offers.items()
    try:
        return point.load()
    except (ImportError, AttributeError) as error:
        raise ClausewrightError(f"view {name!r} cannot be loaded from {target}: {error}") from error
