"""Each block beside a plain model of it, under gaps and back-pressure."""

import numpy as np
import pytest
from amaranth import ClockDomain, Module
from amaranth.sim import Simulator
from hypothesis import given
from hypothesis import strategies as st

from clausewright import make_view
from clausewright.hdl.neighbourhood import Neighbourhood
from clausewright.hdl.schedule import MAX_LANES, plan_votes
from clausewright.hdl.streams import Chain
from clausewright.hdl.views import view_blocks
from support.hardware import random_stencil_view
from support.models import random_images, random_specialist


def pass_through(block, beats, rng):
    """All that `block` gives for `beats`."""
    given_beats = []
    eager_source, eager_sink = rng.choice([0.3, 0.7, 1], 2)

    async def source(context):
        for beat in beats:
            while rng.random() > eager_source:
                context.set(block.i.valid, 0)
                context.set(block.i.payload, int(rng.integers(256)))
                await context.tick()
            context.set(block.i.valid, 1)
            context.set(block.i.payload, beat)
            await context.tick().until(block.i.ready)
        context.set(block.i.valid, 0)

    async def sink(context):
        quiet = 0
        while quiet < 10 * block.latency + 80 and len(given_beats) <= len(beats):
            context.set(block.o.ready, bool(rng.random() < eager_sink))
            _, _, passed, payload = await context.tick().sample(block.o.valid & block.o.ready, block.o.payload)
            quiet = 0 if passed else quiet + 1
            given_beats.extend([payload] * passed)

    top = Module()
    top.domains.sync = ClockDomain()
    top.submodules.block = block
    simulator = Simulator(top)
    simulator.add_clock(1e-6)
    simulator.add_testbench(source, background=True)
    simulator.add_testbench(sink)
    simulator.run()
    return given_beats


def as_beats(octets):
    return [int.from_bytes(row.tobytes(), "little") for row in octets.reshape(-1, octets.shape[-1])]


@given(st.integers(0, 2**32))
def test_a_neighbourhood_repeats_the_border_and_ends_a_line_while_the_next_is_unfinished(seed):
    rng = np.random.default_rng(seed)
    length, stride = int(rng.integers(2, 8)), int(rng.integers(1, 5))
    radius = int(rng.integers(1, length))
    lines = rng.integers(256, size=(4, length, stride), dtype=np.uint8)
    padded = np.pad(lines[:3], ((0, 0), (radius, radius), (0, 0)), "edge")
    expected = np.lib.stride_tricks.sliding_window_view(padded, 2 * radius + 1, axis=1)
    beats = lines.ravel()[: 3 * length * stride + rng.integers(radius * stride + 1)].tolist()
    assert pass_through(Neighbourhood(8, radius, length, stride), beats, rng) == as_beats(expected)


def assert_gates_give_the_planes(view, images, rng):
    planes = np.packbits(view.planes(images).transpose(0, 2, 3, 1), axis=3, bitorder="little")
    assert pass_through(Chain(view_blocks(view, images.shape[1:])), as_beats(images), rng) == as_beats(planes)


@given(st.integers(0, 2**32))
def test_any_stencils_give_their_planes(seed):
    rng = np.random.default_rng(seed)
    shape = (int(rng.integers(1, 7)), int(rng.integers(1, 7)), int(rng.integers(1, 3)))
    images = random_images(rng, 4, shape)
    images[2:] = 255 * (images[2:] > 127)  # drives the sums towards their bounds
    assert_gates_give_the_planes(random_stencil_view(rng, shape), images, rng)


@pytest.mark.parametrize("name", ["threshold", "thermometer", "adaptive-mean", "adaptive-gaussian"])
def test_the_built_in_views_give_their_planes(name):
    rng = np.random.default_rng(0)
    images = random_images(rng, 2, (13, 12, 3))
    images[1] = 112 + images[1] % 6  # close to the local mean and to a level, where rounding shows
    assert_gates_give_the_planes(make_view(name), images, rng)


@given(st.integers(0, 2**32), st.booleans(), st.sampled_from([1, 40, 700]), st.sampled_from([14, 100]))
def test_a_schedule_adds_each_live_weight_once_within_its_budget(seed, shared, clauses, budget):
    rng = np.random.default_rng(seed)
    specialist = random_specialist(
        rng, make_view("threshold"), (3, 3, 1), (2, 2), clauses=clauses, classes=7, shared=shared
    )
    schedule = plan_votes(specialist, 7, budget)
    added = np.zeros((clauses, 7), int)
    for step, lane in zip(*np.nonzero(schedule.weights), strict=True):
        clause = schedule.lanes[lane][schedule.turns[step]]
        added[clause, np.searchsorted(schedule.class_ends, step)] += schedule.weights[step, lane]
    weights = specialist.weights if shared else specialist.weights[:, None] * np.eye(7, dtype=int)[specialist.owners]
    np.testing.assert_array_equal(added, weights * specialist.clauses.live[:, None])
    assert schedule.steps <= budget or len(schedule.lanes) == MAX_LANES
