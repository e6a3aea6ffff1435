# amaranth: UnusedElaboratable=no
"""Takes a board's design through Yosys, nextpnr and the packer."""

import json
from pathlib import Path

from clausewright import ClausewrightError
from clausewright.process import Watchdog

from ..tools import run_tool, tool_command
from ..verilog import MODULE, VerilogCore, to_verilog, without_banner, writing_verilog
from .clocking import Clocking
from .design import BoardDesign
from .pll import Pll
from .routing import Routed, RoutingError, RoutingWatch, Say, read_routed
from .synthesis import synthesis_commands
from .top import CLOCKING, Top

TOP = "board"
SOURCES = (f"{TOP}.v", f"{MODULE}.v", f"{TOP}.pcf", f"{TOP}.lpf")
LOGS = ("yosys.log", "nextpnr.log")

_NETLIST, _REPORT = f"{TOP}.json", "routed.json"


class Flow:
    """Works in `folder`, and names files relative to it, as the YoWASP tools need."""

    def __init__(self, design: BoardDesign, pll: Pll, folder: Path, watchdog: Watchdog) -> None:
        self._design, self._folder, self._watchdog = design, folder, watchdog
        self._set_clock(pll)
        for tool in ("yosys", self._router[0], self._packer[0]):
            tool_command(tool)  # one that is missing is found now, and not an hour later

    def synthesise(self) -> None:
        design = self._design
        core = design.shape.core(design.model, design.board.chip)
        (self._folder / f"{MODULE}.v").write_bytes(to_verilog(core, MODULE).encode())
        commands = [f"read_verilog {TOP}.v {MODULE}.v", *synthesis_commands(design.board.chip, TOP)]
        script = "; ".join([*commands, f"write_json {_NETLIST}"])
        run_tool("yosys", ["-q", "-l", LOGS[0], "-p", script], self._folder, self._watchdog)

    def change_clock(self, pll: Pll) -> None:
        """Keeps the netlist, so the router meets the same problem again, only with more time for each path."""
        settings, path = self._set_clock(pll).settings, self._folder / _NETLIST
        netlist = json.loads(path.read_bytes())
        for cell, parameters in settings.items():
            present = netlist["modules"][TOP]["cells"][f"{CLOCKING}.{cell}"]["parameters"]
            present |= {name: f"{value:0{len(present[name])}b}" for name, value in parameters.items()}
        path.write_text(json.dumps(netlist))

    def route(self, seed: int, say: Say) -> Routed:
        tool, *arguments = (word for word in self._router if word != "--quiet")
        arguments[arguments.index("--log") + 1] = LOGS[1]
        arguments += ["--freq", f"{self.pll.hz / 1e6}", "--timing-allow-fail", "--seed", f"{seed}", "--report", _REPORT]
        watch = RoutingWatch(say)
        try:
            run_tool(tool, arguments, self._folder, self._watchdog, on_line=watch)
        except ClausewrightError as error:
            if watch.gave_up:
                raise RoutingError(str(error)) from error
            raise
        return read_routed(self._folder / _REPORT, self._design.board.chip)

    def pack(self) -> Path:
        run_tool(self._packer[0], self._packer[1:], self._folder, self._watchdog)
        return self._folder / f"{TOP}.{'bin' if self._design.board.chip.family == 'ice40' else 'bit'}"

    def _set_clock(self, pll: Pll) -> Clocking:
        """Writes all but the core, and takes the platform's own commands for its chip."""
        design, board = self._design, self._design.board
        clocking = Clocking(board.chip, pll, design.uart_step(pll.hz), design.hz)
        top = Top(design.link, design.shell(VerilogCore(design.ports)), clocking)
        with writing_verilog():
            files = board.platform().prepare(top, TOP, emit_src=False, debug_verilog=True).files
        files[f"{TOP}.v"] = without_banner(files[f"{TOP}.debug.v"])
        for name in set(SOURCES) & set(files):
            (self._folder / name).write_bytes(files[name].encode())
        self.pll = pll
        self._router, self._packer = json.loads(files[f"build_{TOP}.json"])["commands"][1:3]
        return clocking
