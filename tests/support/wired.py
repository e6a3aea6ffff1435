"""Drives a wired core a clock at a time, in Amaranth's simulator."""

from typing import NamedTuple

import numpy as np
from amaranth.sim import Simulator

from clausewright.stimulus import pack_view


class Run(NamedTuple):
    sums: list
    ends: list
    """The clock of each image's last result."""
    waits: int
    """How often a beat was offered and not taken."""


def beats_of(stream, images):
    packed = pack_view(stream.host_view, stream.shape, images) if stream.host_view else images
    return [int.from_bytes(beat.tobytes(), "little") for beat in packed.reshape(len(images) * stream.beats, -1)]


def drive(core, images, *, most_beats=None, pauses=None):
    """Feeds every input as fast as it goes, but for `pauses[k]` idle clocks before image k."""
    pauses, sums, ends, waits = pauses or [0] * len(images), [], [], []

    def feeder(stream):
        async def feed(context):
            port = getattr(core, stream.name)
            for number, beat in enumerate(beats_of(stream, images)[:most_beats]):
                if number % stream.beats == 0 and (pause := pauses[number // stream.beats]):
                    context.set(port.valid, 0)
                    await context.tick().repeat(pause)
                context.set(port.valid, 1)
                context.set(port.payload, beat)
                while not (await context.tick().sample(port.ready))[-1]:
                    waits.append(number)
            context.set(port.valid, 0)

        return feed

    async def collect(context):
        context.set(core.results.ready, 1)
        for clock in range(core.latency + (len(images) + 1) * core.cycles_per_image + 2 * sum(pauses)):
            *_, valid, result = await context.tick().sample(core.results.valid, core.results.payload)
            sums.extend([result.sum] * valid)
            ends.extend([clock] * (valid and result.last))

    simulator = Simulator(core)
    simulator.add_clock(1e-6)
    for stream in core.ports.inputs:
        simulator.add_testbench(feeder(stream), background=True)
    simulator.add_testbench(collect)
    simulator.run()
    return Run(np.reshape(sums, (-1, core.ports.classes)).tolist(), ends, len(waits))
