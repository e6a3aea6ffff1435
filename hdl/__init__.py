"""The wired core: a model as gates, in Amaranth and in Verilog."""

from .wired import WiredCore
from .design import Design, read_design, write_verilog
from .ports import Ports, host_views

__all__ = ["Design", "Ports", "WiredCore", "host_views", "read_design", "write_verilog"]
