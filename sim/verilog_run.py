"""Runs a job in a Verilog simulator."""

import math
from pathlib import Path

from clausewright.hdl.verilog import VerilogCore, to_verilog
from clausewright.hdl.watchdog import Watchdog

from .bench import Bench
from .host import Job, Outcome
from .tapes import Tapes
from .verilog_simulator import BENCH_MODULE, Heartbeat, VerilogSimulator, Workload, packaged, patience

_HEARTBEAT_SECONDS = 0.1


def run_in_verilog(
    simulator: VerilogSimulator,
    folder: Path,
    source: str,
    module: str,
    tapes: Tapes,
    job: Job,
    work: Workload,
    watchdog: Watchdog,
    on_heartbeat: Heartbeat,
) -> Outcome:
    """`folder` holds the Verilog `source` of the core `module`, and the `tapes`. It is filled with the build."""
    cycle_seconds = simulator.cycle_seconds(work)
    heartbeat = math.ceil(_HEARTBEAT_SECONDS / cycle_seconds)
    bench = Bench(VerilogCore(job.ports, module), tapes, job.images, heartbeat)
    (folder / "bench.v").write_text(to_verilog(bench, BENCH_MODULE) + packaged(simulator.tape))
    command = simulator.build(folder, ["bench.v", source], list(bench.signature.members), work, watchdog)
    return simulator.run(command, folder, job, watchdog, patience(2 * heartbeat * cycle_seconds), on_heartbeat)
