"""A model as hardware: the wired core and the engine, in Amaranth and in Verilog."""

from .engine import Engine
from .export import write_verilog
from .export.design import Design, read_design
from .ports import Ports, host_views
from .wired import Wired, WiredCore

__all__ = ["Design", "Engine", "Ports", "Wired", "WiredCore", "host_views", "read_design", "write_verilog"]
