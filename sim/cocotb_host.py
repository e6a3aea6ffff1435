"""The cocotb test. It runs inside the Verilog simulator, in the folder that holds the job."""

import os
from pathlib import Path
from typing import Any

import cocotb
import msgspec
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge, Timer

from clausewright.hdl.watchdog import HEARTBEAT

from .cocotb_run import JOB_FILE, OUTCOME_FILE
from .host import Host, Job


@cocotb.test()
async def serve_bench(bench: Any) -> None:
    def read(port: str) -> int | None:
        try:
            return int(str(getattr(bench, port).value), 2)
        except ValueError:
            return None

    def write(port: str, value: int) -> None:
        getattr(bench, port).value = value

    host = Host(msgspec.msgpack.decode(Path(JOB_FILE).read_bytes(), type=Job), read, write)
    await Timer(1)  # for the initial values
    Clock(bench.clk, 2, impl="gpi").start(start_high=False)  # in C++, so that no edge wakes Python
    while host.serve():
        # If the caller has been killed this fails, and that ends the simulation.
        os.write(1, b"\n%s%d\n" % (HEARTBEAT, host.images_done))
        await bench.wake.value_change
        await FallingEdge(bench.clk)
    Path(OUTCOME_FILE).write_text(msgspec.json.encode(host.outcome).decode())
