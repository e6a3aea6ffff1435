"""A cocotb test: cocotbext-axi sends the frames of `job.json` to the AXI top, and notes what comes back."""

import json
import logging
import random
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge, with_timeout
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource


def pauses(seed):
    """Spells of no pauses, of some, and of nearly nothing else."""
    rng = random.Random(seed)
    while True:
        share = rng.choice([0, 0.3, 0.5, 0.97])
        yield from (rng.random() < share for _ in range(60))


@cocotb.test()
async def exchange_frames(top):
    job, errors = json.loads(Path("job.json").read_text()), []

    def attach(kind, prefix):
        port = kind(AxiStreamBus.from_prefix(top, prefix), top.aclk, top.aresetn, reset_active_level=False)
        port.log.setLevel(logging.WARNING)
        port.set_pause_generator(pauses(prefix))
        return port

    async def count_errors():
        while True:
            await RisingEdge(top.aclk)
            errors.append(int(top.frame_error.value))

    sources, sink = {name: attach(AxiStreamSource, name) for name in job["frames"]}, attach(AxiStreamSink, "m_axis")
    top.aresetn.value = 0
    Clock(top.aclk, 2, impl="gpi").start(start_high=False)
    await ClockCycles(top.aclk, 2)
    assert not top.m_axis_tvalid.value and not top.s_axis_tready.value
    top.aresetn.value = 1
    cocotb.start_soon(count_errors())
    for name, frames in job["frames"].items():
        for frame in frames:
            await sources[name].send(bytes.fromhex(frame))
    results = [bytes(await with_timeout(sink.recv(), 2 * job["patience"])).hex() for _ in range(job["results"])]
    status = {name: int(getattr(top, name).value) for name in job["status"]}
    Path("outcome.json").write_text(json.dumps({"results": results, "frame_errors": sum(errors), **status}))
