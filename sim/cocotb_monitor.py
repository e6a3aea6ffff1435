"""The cocotb test that runs the monitor inside the Verilog simulator, in the folder that holds the job."""

import os
from pathlib import Path
from typing import Any

import cocotb
import msgspec
from cocotb.triggers import ReadOnly

from clausewright.process import HEARTBEAT

from .bench import BenchJob, Monitor
from .simulators import JOB_FILE, RESULT_FILE


@cocotb.test()
async def watch_bench(bench: Any) -> None:
    def read(port: str) -> int | None:
        try:
            return int(str(getattr(bench, port).value), 2)
        except ValueError:
            return None

    monitor = Monitor(msgspec.msgpack.decode(Path(JOB_FILE).read_bytes(), type=BenchJob), read)
    await ReadOnly()  # for the initial values; the simulator makes the clock, so that no edge wakes Python
    while monitor.sample():
        # If the caller has been killed this fails, and that ends the simulation.
        os.write(1, b"\n%s%d\n" % (HEARTBEAT, monitor.images_done))
        await bench.wake.value_change
        await ReadOnly()
    Path(RESULT_FILE).write_text(msgspec.json.encode(monitor.result).decode())
