"""Runs a job in Amaranth's own simulator, which needs nothing installed but does not see the Verilog."""

import sys

from amaranth.lib import wiring
from amaranth.sim import Simulator, SimulatorContext

from clausewright.hdl.watchdog import Watchdog

from .bench import Bench
from .host import Host, Job, Outcome
from .tapes import Tapes
from .verilog_simulator import Heartbeat

_HEARTBEAT_CYCLES = 256


def run_in_amaranth(
    core: wiring.Component, tapes: Tapes, job: Job, watchdog: Watchdog, on_heartbeat: Heartbeat
) -> Outcome:
    bench, outcomes = Bench(core, tapes, job.images, _HEARTBEAT_CYCLES), []

    async def serve_bench(context: SimulatorContext) -> None:
        host = Host(job, lambda port: context.get(getattr(bench, port)))
        while host.serve():
            watchdog.check("Amaranth's simulator")
            on_heartbeat(host.images_done)
            await context.changed(bench.wake)
        outcomes.append(host.outcome)

    digits = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)  # Amaranth writes a wide signal's mask into Python source, in decimal
    try:
        simulator = Simulator(bench)
    finally:
        sys.set_int_max_str_digits(digits)
    simulator.add_clock(1e-6)
    simulator.add_testbench(serve_bench)
    simulator.run()
    return outcomes[0]
