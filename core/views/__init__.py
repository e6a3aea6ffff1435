"""Views: the Boolean forms in which specialists see an image."""

from .operations import Absolute, BlockSum, Clip, Compare, Fork, Minimum, Mix, Quantiles, Scale, Stencil
from .view import HostView, StreamingView, View, ViewTemplate, host_function, make_view, register_host_view, view_names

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
