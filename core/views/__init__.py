"""Views: the Boolean forms in which specialists see an image."""

from typing import Any

from .operations import Compare, Stencil
from .registry import register_host_view
from .streaming import adaptive_mean, thermometer, threshold
from .view import HostView, StreamingView, View


def make_view(name: str, /, **options: Any) -> View:
    """The view called `name`, with its options checked."""
    streaming: Any = {"threshold": threshold, "thermometer": thermometer, "adaptive-mean": adaptive_mean}
    return streaming[name](**options) if name in streaming else HostView(name, options)


__all__ = ["Compare", "HostView", "Stencil", "StreamingView", "View", "make_view", "register_host_view"]
