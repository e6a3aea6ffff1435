"""Views: the Boolean forms in which specialists see an image."""

from .factory import make_view
from .operations import Absolute, BlockSum, Clip, Compare, Fork, Minimum, Mix, Quantiles, Scale, Stencil
from .registry import host_function, register_host_view, view_names
from .view import HostView, StreamingView, View, ViewTemplate

__all__ = [
    "Absolute",
    "BlockSum",
    "Clip",
    "Compare",
    "Fork",
    "HostView",
    "Minimum",
    "Mix",
    "Quantiles",
    "Scale",
    "Stencil",
    "StreamingView",
    "View",
    "ViewTemplate",
    "host_function",
    "make_view",
    "register_host_view",
    "view_names",
]
