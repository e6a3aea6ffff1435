"""The everyday API, and the devices that it takes."""

import inspect
import pkgutil
from dataclasses import fields, replace
from pathlib import Path

import pytest

import clausewright
from clausewright import (
    ClausewrightError,
    Composite,
    Fpga,
    Microcontroller,
    build,
    compress,
    estimate,
    find_device,
    fit,
    load_dataset,
    load_digits,
    sim,
    train,
    trainer,
    verify,
)
from clausewright.deploy.device import Derating
from clausewright.export.c.microcontrollers import find_microcontroller
from support.exports import streaming_case

MODEL, IMAGES = streaming_case(images=3)


def defaults(function):
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}


def test_every_name_is_listed_and_has_a_real_signature():
    submodules = {each.name for each in pkgutil.iter_modules(clausewright.__path__)}
    assert set(clausewright.__all__) <= set(dir(clausewright)) - submodules
    for name in set(clausewright.__all__) - {"make_view"}:  # each view has options of its own
        if inspect.isfunction(function := getattr(clausewright, name)):
            kinds = {each.kind for each in inspect.signature(function).parameters.values()}
            assert inspect.Parameter.VAR_KEYWORD not in kinds and function.__doc__, name
    assert not hasattr(clausewright, "trian")


@pytest.mark.parametrize(
    ("outer", "inner", "left_out"),
    [
        (compress, trainer.compress, {"announce"}),
        (verify, sim.verify, set()),
        (estimate, find_device, set()),
        (build, find_device, set()),
        (fit, find_device, {"width"}),
        (fit, load_dataset, {"path", "like", "side", "console"}),
    ],
)
def test_a_function_offers_the_keywords_of_those_that_it_calls(outer, inner, left_out):
    wanted = {name: default for name, default in defaults(inner).items() if name not in left_out}
    assert wanted.items() <= defaults(outer).items()


def test_a_name_and_its_keywords_give_a_device():
    assert find_device("IceBreaker", link="spi", min_rate=5) == Fpga("icebreaker", link="spi", min_rate=5)
    assert find_device("cortex-m4", ram="8K").processor == find_microcontroller("cortex-m4", ram=8192)
    settings = {each.name for kind in (Fpga, Microcontroller) for each in fields(kind)}
    assert set(defaults(find_device)) <= settings


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: find_device("icebreaker", flash="1M"), "flash is not for an FPGA"),
        (lambda: find_device("cortex-m4", link="spi"), "link is not for a microcontroller"),
        (lambda: Microcontroller("cortex-m4", flash="lots"), "the flash is 'lots'"),
        (lambda: Fpga("icebreaker", min_rate=0), "above 0"),
        (lambda: estimate(MODEL, Fpga("icebreaker"), link="spi"), "has its own"),
        (lambda: verify(MODEL, IMAGES, board=Fpga("icebreaker"), core="wired"), "has its own"),
        (lambda: compress(MODEL, None, board="upduino", target=trainer.Target("any", bool)), "not both"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(call, message):
    with pytest.raises(ClausewrightError, match=message):
        call()


def test_a_device_is_estimated_verified_and_built_with_its_own_settings(tmp_path):
    board = Fpga("upduino", core="wired", width=2, link="spi")
    assert estimate(MODEL, board) == estimate(MODEL, "upduino", core="wired", width=2, link="spi")
    checked = verify(MODEL, IMAGES, board=board, simulator="amaranth")
    assert checked.passed and checked.width == estimate(MODEL, board).width == 2
    report = build(MODEL, "cortex-m3", tmp_path, ram="16K", name="eye")
    assert report.ram_budget == 16384 and (tmp_path / "eye.c").is_file()


def test_compress_fits_a_board():
    digits, board = load_digits(), Microcontroller("cortex-m0", flash="4K")
    model = train(digits, "demo", epochs=1, quiet=True).model
    smaller = compress(model, digits, board=board, rounds=2, augment="none", quiet=True).model
    assert board.fits(smaller) and not board.fits(model)


def test_the_rate_counts_the_time_in_which_the_link_waits():
    model = Composite.load(Path(__file__).parents[2] / "models" / "cifar10-5k.safetensors")
    core_alone = Fpga("icebreaker", min_rate=90)  # the core gives 148 a second, and the UART 97
    assert core_alone.fits(model) and not replace(core_alone, through_link=True).fits(model)
    assert replace(core_alone, through_link=True, min_rate=60).fits(model)


def test_the_names_of_targets_stay_as_earlier_checkpoints_have_them():
    board = Fpga("icebreaker", core="engine", baud=115200, max_luts=5000, min_rate=60).for_fit(Derating(4000, 1.05))
    assert board.as_target(with_margin=True).name == (
        "the icebreaker in the engine core in 5,000 LUTs in 4,000 LUTs for routing with 5.0% of the clock to spare "
        "through its UART of 115,200 baud at 60 images a second, with a margin"
    )
    assert Microcontroller("cortex-m4", min_rate=10).as_target().name == (
        "the cortex-m4 with 256K of flash and 64K of RAM, at 64 MHz, at 10 images a second"
    )
