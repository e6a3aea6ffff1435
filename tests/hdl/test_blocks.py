# amaranth: UnusedElaboratable=no
"""Each block beside a plain model of it, under gaps and back-pressure."""

import re

import numpy as np
import pytest
from amaranth import ClockDomain, Module
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st

from clausewright import ClausewrightError, make_view
from clausewright.hdl import branches
from clausewright.hdl.design import to_verilog
from clausewright.hdl.neighbourhood import Neighbourhood
from clausewright.hdl.schedule import MAX_LANES, plan_votes
from clausewright.hdl.views import view_chain
from clausewright.views import Compare, Fork, Minimum, Mix, Scale, Stencil, StreamingView
from support.declarations import harsh_images, random_view
from support.models import random_images, random_specialist


def pass_through(block, beats, rng, patience, rates=(0.15, 0.7, 1)):
    """All that `block` gives for `beats`."""
    given_beats = []
    eager_source, eager_sink = rng.choice(rates, 2)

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
        while quiet < patience and len(given_beats) <= len(beats):
            context.set(block.o.ready, bool(rng.random() < eager_sink))
            _, _, passed, payload = await context.tick().sample(block.o.valid & block.o.ready, block.o.payload)
            quiet = 0 if passed else quiet + 1
            given_beats.extend([payload] * passed)

    run(block, source, sink)
    return given_beats


def run(block, source, sink):
    top = Module()
    top.domains.sync = ClockDomain()
    top.submodules.block = block
    simulator = Simulator(top)
    simulator.add_clock(1e-6)
    simulator.add_testbench(source, background=True)
    simulator.add_testbench(sink)
    simulator.run()


def as_beats(octets):
    return [int.from_bytes(row.tobytes(), "little") for row in octets.reshape(-1, octets.shape[-1])]


@given(st.integers(0, 2**32))
def test_a_neighbourhood_repeats_the_border_and_ends_a_line_while_the_next_is_unfinished(seed):
    rng = np.random.default_rng(seed)
    length, stride = int(rng.integers(2, 8)), int(rng.integers(1, 5))
    before, after = rng.permutation([rng.integers(1, length), rng.integers(length)]).tolist()
    lines = rng.integers(256, size=(4, length, stride), dtype=np.uint8)
    padded = np.pad(lines[:3], ((0, 0), (before, after), (0, 0)), "edge")
    expected = np.lib.stride_tricks.sliding_window_view(padded, before + 1 + after, axis=1)
    beats = lines.ravel()[: 3 * length * stride + rng.integers(after * stride + 1)].tolist()
    assert pass_through(Neighbourhood(8, before, after, length, stride), beats, rng, 500) == as_beats(expected)


def assert_gates_give_the_planes(view, images, rng, **pace):
    planes = np.packbits(view.planes(images).transpose(0, 2, 3, 1), axis=3, bitorder="little")
    pixels = images[0, ..., 0].size
    chain = view_chain(view, images.shape[1:], pixels)
    assert pass_through(chain, as_beats(images), rng, 10 * pixels + 200, **pace) == as_beats(planes)


def random_case(seed):
    rng = np.random.default_rng(seed)
    shape = (int(rng.integers(1, 10)), int(rng.integers(1, 10)), int(rng.integers(1, 4)))
    return random_view(rng, shape), shape, rng


@settings(max_examples=40)
@given(st.integers(0, 2**32))
def test_any_view_gives_its_planes(seed):
    view, shape, rng = random_case(seed)
    assert_gates_give_the_planes(view, harsh_images(rng, 3, shape), rng)


def watch(chain, pixels, period, images):
    """The clocks at which beats leave, and whether a pixel had to wait."""
    clocks, waited = [], []

    async def source(context):
        context.set(chain.o.ready, 1)
        for clock in range(images * period):
            context.set(chain.i.valid, clock % period < pixels)
            waited.append(context.get(chain.i.valid & ~chain.i.ready))
            await context.tick()
        context.set(chain.i.valid, 0)

    async def sink(context):
        for clock in range(images * period + chain.departures(np.arange(pixels))[-1]):
            _, _, valid = await context.tick().sample(chain.o.valid)
            clocks.extend([clock] * valid)

    run(chain, source, sink)
    return clocks, any(waited)


@given(st.integers(0, 2**32), st.sampled_from([0, 0, 1, 7]))
def test_any_view_takes_a_pixel_a_clock_and_gives_each_beat_when_predicted(seed, pause):
    view, shape, _ = random_case(seed)
    pixels = shape[0] * shape[1]
    period, images = pixels + pause, 3 + 40 // pixels
    chain = view_chain(view, shape, period)
    expected = period * np.arange(images)[:, None] + chain.departures(np.arange(pixels))
    assert watch(chain, pixels, period, images) == (expected.ravel().tolist(), False)


def test_a_queue_with_one_place_fewer_holds_up_the_pixels(monkeypatch):
    view = StreamingView("late", (Fork(((), (Stencil((1, 2, 1), (1, 2, 1)),))), Compare((9,))))
    enough = branches._queue_depths
    monkeypatch.setattr(branches, "_queue_depths", lambda *given: [max(0, depth - 1) for depth in enough(*given)])
    assert watch(view_chain(view, (5, 6, 1), 30), 30, 30, 2)[1]


def test_a_long_pipeline_beside_a_short_stencil_does_not_deadlock_on_slow_pixels():
    long, short = (Minimum(((0,) * 65,)),), (Stencil((1,), (1, 0, 0, 0, 0, 0, -1)),)
    view, rng = StreamingView("unequal", (Fork((long, short)), Compare((9,)))), np.random.default_rng(0)
    assert_gates_give_the_planes(view, random_images(rng, 2, (2, 9, 1)), rng, rates=[0.1])


def line_bits(*operations):
    """The bits of memory for each pixel of an image's width."""
    text = to_verilog(view_chain(StreamingView("lines", operations), (20, 50, 1), 1000), "view")
    return sum(int(top) + 1 for top in re.findall(r"reg \[(\d+):0\] \w+ \[49:0\];", text))


def test_zero_taps_and_repeated_branches_cost_no_line_buffer():
    above, bit = Stencil((0, 0, 1, -1, 0, 0, 0), (1, 2, 1)), Compare((9,))
    assert line_bits(above, bit) == 8
    assert line_bits(Fork(((above, bit), (above, Scale(1), bit)))) == 8


def test_a_view_too_wide_for_the_simulators_is_refused():
    view = StreamingView("wide", (Mix(tuple((k,) for k in range(1, 101))), Stencil((1,) * 63, (1,)), Compare((9,))))
    with pytest.raises(ClausewrightError, match=r"view 'wide': it handles .* bits at once"):
        view_chain(view, (64, 2, 1), 128)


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
