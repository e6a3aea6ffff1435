"""Runs a job on exported Verilog, under cocotb.

cocotb's own runner is passed over: it cannot stop a simulator, prints, and acts differently under pytest.
"""

import math
import os
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec
from cocotb_tools import config

from clausewright.errors import require
from clausewright.hdl.verilog import VerilogCore, to_verilog
from clausewright.hdl.watchdog import Watchdog, likely_cause

from .bench import Bench
from .host import Job, Outcome
from .tapes import Tapes
from .verilog_simulator import BENCH_MODULE, VerilogSimulator, Workload, libpython, packaged, patience

JOB_FILE = "job.msgpack"
OUTCOME_FILE = "outcome.json"


_HEARTBEAT_SECONDS = 0.1


def run_in_cocotb(
    simulator: VerilogSimulator,
    folder: Path,
    source: str,
    tapes: Tapes,
    job: Job,
    work: Workload,
    watchdog: Watchdog,
    on_heartbeat: Callable[[int], object],
) -> Outcome:
    """`folder` holds the core's Verilog, `source`, and the `tapes`. It is filled with the build."""
    cycle_seconds = simulator.cycle_seconds(work)
    heartbeat = math.ceil(_HEARTBEAT_SECONDS / cycle_seconds)
    bench = Bench(VerilogCore(job.ports), tapes, job.images, heartbeat)
    (folder / "bench.v").write_text(to_verilog(bench, BENCH_MODULE) + packaged("tape.v"))
    (folder / JOB_FILE).write_bytes(msgspec.msgpack.encode(job, enc_hook=int))
    command = simulator.build(folder, ["bench.v", source], list(bench.signature.members), work, watchdog)
    wait = patience(2 * heartbeat * cycle_seconds)
    log = watchdog.run(command, folder, wait, _environment(), on_heartbeat)
    # A simulator exits with 0 after a failed test, and after none. Only the outcome shows that it ran.
    outcome = folder / OUTCOME_FILE
    require(outcome.is_file(), f"{simulator.name} ended without giving results: {likely_cause(log)}")
    return msgspec.json.decode(outcome.read_bytes(), type=Outcome)


def _environment() -> dict[str, str]:
    """Ours, without the settings of any other cocotb project."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("COCOTB_", "GPI_", "PYGPI_"))}
    return inherited | {
        "GPI_USERS": f"{libpython()};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
        "COCOTB_TOPLEVEL": BENCH_MODULE,
        "COCOTB_TEST_MODULES": f"{__package__}.cocotb_host",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "COCOTB_LOG_LEVEL": "WARNING",
        "COCOTB_ANSI_OUTPUT": "0",
        "OPENBLAS_NUM_THREADS": "1",  # NumPy is imported but not used
    }
