"""What the simulators that run under cocotb share.

cocotb's own runner is passed over: it cannot stop a simulator, prints, and acts differently under pytest.
Some hosts have no cocotb, so it is imported only once a simulator has been chosen.
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import msgspec
from find_libpython import find_libpython

from clausewright.errors import require
from clausewright.hdl.watchdog import Watchdog, likely_cause

from .host import Job, Outcome
from .verilog_simulator import BENCH_MODULE, Heartbeat, VerilogSimulator

JOB_FILE = "job.msgpack"
OUTCOME_FILE = "outcome.json"


class CocotbSimulator(VerilogSimulator):
    def obstacle(self) -> str | None:
        if os.name == "posix" and find_spec("cocotb_tools") is None:
            return "it needs cocotb, which has no wheel for Python 3.15 or for Linux on ARM; use the simulator cxxrtl"
        if os.name == "posix" and libpython() is None:
            return "cocotb needs a Python with a shared libpython; install one, or set LIBPYTHON_LOC"
        return super().obstacle()

    def run(
        self, command: list[str], folder: Path, job: Job, watchdog: Watchdog, wait: float, on_heartbeat: Heartbeat
    ) -> Outcome:
        (folder / JOB_FILE).write_bytes(msgspec.msgpack.encode(job, enc_hook=int))
        log = watchdog.run(command, folder, wait, _environment(), on_heartbeat)
        # A simulator exits with 0 after a failed test, and after none. Only the outcome shows that it ran.
        outcome = folder / OUTCOME_FILE
        require(outcome.is_file(), f"{self.name} ended without giving results: {likely_cause(log)}")
        return msgspec.json.decode(outcome.read_bytes(), type=Outcome)


def libpython() -> str | None:
    return os.environ.get("LIBPYTHON_LOC") or find_libpython()


def _environment() -> dict[str, str]:
    """Ours, without the settings of any other cocotb project."""
    from cocotb_tools import config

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
