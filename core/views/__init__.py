"""Views: the Boolean forms in which specialists see an image."""

from .factory import make_view
from .operations import Compare, Stencil
from .registry import host_function, register_host_view, view_names
from .view import HostView, StreamingView, View

__all__ = [
    "Compare",
    "HostView",
    "Stencil",
    "StreamingView",
    "View",
    "host_function",
    "make_view",
    "register_host_view",
    "view_names",
]
