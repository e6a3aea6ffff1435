"""A model as hardware: the wired core and the engine, in Amaranth and in Verilog."""

from .design import Design, read_design
from .engine import Engine
from .ports import Ports, host_views
from .wired import Wired, WiredCore
from .writing import write_verilog

__all__ = ["Design", "Engine", "Ports", "Wired", "WiredCore", "host_views", "read_design", "write_verilog"]
