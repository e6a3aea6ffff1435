"""Builds a view from a name and options, as a recipe gives them."""

from typing import Annotated, Any

from msgspec import Meta

from .fitted_views import FITTED_VIEWS
from .operations import Operations
from .options import Option, checked_options, converted
from .registry import has_host_function, host_function
from .streaming import STREAMING_VIEWS
from .view import HostView, StreamingView, View, ViewTemplate

_OPERATIONS_RULE = Meta(
    description="a list of tables whose op is stencil, mix, absolute, minimum, clip, block-sum, scale or fork, "
    "that ends in compare or quantiles"
)


def make_view(name: str, /, **options: Any) -> View:
    """The view called `name`, with its options checked. A new name with `operations` declares a view.

    The fitted views' names are common words, so a user's own view of such a name comes first.
    """
    if name in STREAMING_VIEWS or ("operations" in options and not has_host_function(name)):
        declare = STREAMING_VIEWS.get(name, _as_declared)
        return StreamingView(name, declare(**checked_options(name, declare, options)))
    fitted = name in FITTED_VIEWS and not has_host_function(name)
    kind, function = (ViewTemplate, FITTED_VIEWS[name]) if fitted else (HostView, host_function(name))
    complete = checked_options(name, function, options)
    return kind(name, {key: converted(name, key, value, Option) for key, value in complete.items()})


def _as_declared(*, operations: Annotated[Operations, _OPERATIONS_RULE]) -> Operations:
    return operations
