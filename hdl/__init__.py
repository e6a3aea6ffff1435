"""A model as hardware: the wired core and the engine, in Amaranth and in Verilog.

The names here are imported on first use, so that importing the serial driver does not load Amaranth.
"""

from typing import TYPE_CHECKING

from clausewright.lazy import lazy_getattr

_LAZY = {
    ".engine": ("Engine",),
    ".export": ("write_verilog",),
    ".export.design": ("Design", "read_design"),
    ".ports": ("Ports", "host_views"),
    ".wired": ("Wired", "WiredCore"),
}

if TYPE_CHECKING:
    from .engine import Engine
    from .export import write_verilog
    from .export.design import Design, read_design
    from .ports import Ports, host_views
    from .wired import Wired, WiredCore
else:
    __getattr__ = lazy_getattr(__name__, _LAZY)

__all__ = ["Design", "Engine", "Ports", "Wired", "WiredCore", "host_views", "read_design", "write_verilog"]
