"""Builds a view from a name and options, as a recipe gives them."""

from typing import Annotated, Any

from msgspec import Meta

from .options import Option, checked_options, converted
from .registry import host_function, view_names
from .streaming import STREAMING_VIEWS, Operations
from .view import HostView, StreamingView, View

_OPERATIONS_RULE = Meta(description="a list of tables whose op is 'stencil', then one whose op is 'compare'")


def make_view(name: str, /, **options: Any) -> View:
    """The view called `name`, with its options checked. A new name with `operations` declares a view."""
    if name in STREAMING_VIEWS or ("operations" in options and name not in view_names()):
        declare = STREAMING_VIEWS.get(name, _as_declared)
        return StreamingView(name, declare(**checked_options(name, declare, options)))
    complete = checked_options(name, host_function(name), options)
    return HostView(name, {key: converted(name, key, value, Option) for key, value in complete.items()})


def _as_declared(*, operations: Annotated[Operations, _OPERATIONS_RULE]) -> Operations:
    return operations
