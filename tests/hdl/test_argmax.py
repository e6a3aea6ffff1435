# amaranth: UnusedElaboratable=no
"""The answer "unsure", from the argmax block and from an engine that is given other margins."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from amaranth.sim import Simulator

from clausewright import ClausewrightError, make_view
from clausewright.hdl import Wired
from clausewright.hdl.argmax import Argmax, slack_for
from clausewright.hdl.ports import Verdict
from clausewright.sim import verify
from support.captures import with_middling_margin
from support.engines import drive, engine_for
from support.models import composite_of, random_images, random_specialist

RNG, SHAPE = np.random.default_rng(2), (2, 2, 1)
PLAIN = composite_of(
    SHAPE, random_specialist(RNG, make_view("thermometer"), SHAPE, None, shared=True, classes=2), classes=2
)
IMAGES = random_images(RNG, 6, SHAPE)
MODEL = with_middling_margin(PLAIN, IMAGES)
ENGINE = engine_for(MODEL)


def test_the_argmax_on_all_sums_of_two_bits_and_every_margin():
    argmax, rng = Argmax(4, 2, unsure=True), np.random.default_rng(0)
    sums = np.array(list(product(range(-2, 2), repeat=4)))
    model = composite_of(SHAPE, random_specialist(rng, make_view("threshold"), SHAPE, None, classes=4), classes=4)

    async def bench(context):
        for margin in (0, 1, 2, 3, 4, 1 << 40):
            context.set(argmax.slack, slack_for(margin, 2))
            waiting, beats = sums.ravel().tolist()[::-1], []
            while len(beats) < sums.size:
                offering, ready = bool(waiting) and rng.random() < 0.9, rng.random() < 0.9
                context.set(argmax.i.valid, offering)
                context.set(argmax.i.payload, waiting[-1] if offering else 0)
                context.set(argmax.o.ready, ready)
                *_, taken, valid, beat = await context.tick().sample(argmax.i.ready, argmax.o.valid, argmax.o.payload)
                if offering and taken:
                    waiting.pop()
                beats += [beat] * (valid and ready)
            assert [beat.sum for beat in beats] == sums.ravel().tolist()
            assert [beat.best for beat in beats if beat.last] == replace(model, margin=margin).decide(sums).tolist()

    simulator = Simulator(argmax)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


@pytest.mark.parametrize("shape", [Wired(), ENGINE], ids=["wired", "engine"])
def test_answers_and_clocks(shape):
    result, ports = verify(MODEL, IMAGES, core=shape, simulator="amaranth"), shape.ports(MODEL)
    assert (result.mismatches, result.cycles_per_image, result.latency) == (0, ports.cycles_per_image, ports.latency)


def test_each_packet_brings_its_own_margin():
    async def script(host):
        for model in MODEL, PLAIN, replace(PLAIN, margin=MODEL.margin + 1), replace(PLAIN, margin=1 << 61):
            assert await host.load(ENGINE.pack(model)) == Verdict.ACCEPTED
            await host.classify(IMAGES)
            assert host.classes[-len(IMAGES) :] == model.predict(IMAGES).tolist()
        assert await host.load(ENGINE.pack(MODEL)[:17]) == Verdict.DAMAGED

    drive(ENGINE.core(MODEL), script)


def test_a_waiting_result_keeps_the_margin_that_it_ran_with():
    never_sure = replace(PLAIN, margin=1 << 20)

    async def script(host):
        host.listening = False
        for model, image in zip((PLAIN, never_sure), IMAGES, strict=False):
            assert await host.load(ENGINE.pack(model)) == Verdict.ACCEPTED
            await host.send_pixels(image.reshape(-1, 1))
            for _ in range(2 * host.core.ports.latency):
                await host.tick()
        host.listening = True
        await host.results(0, 2)
        assert host.classes == [PLAIN.predict(IMAGES)[0], never_sure.unsure]

    drive(ENGINE.core(MODEL), script)


def test_an_engine_with_no_margin_refuses_one():
    engine = engine_for(PLAIN)
    with pytest.raises(ClausewrightError, match=r"has a margin of \d+, and the engine was made for a model with none"):
        engine.pack(MODEL)

    async def script(host):
        assert await host.load(ENGINE.pack(MODEL)) == Verdict.OTHER_VIEWS

    drive(engine.core(PLAIN), script)
