"""A camera or readings, and a margin, in exports and on a board's link."""

import json
import os
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from clausewright import ClausewrightError
from clausewright.capture import Camera
from clausewright.export import write_masks
from clausewright.hdl import Wired, write_verilog
from clausewright.hdl.link.driver import BoardDriver
from clausewright.sim import verify
from clausewright.sim.verification import find_mismatches
from clausewright.stimulus import Stimulus
from support.boards import BAUD, SimulatedBoard, booted, design_of, on_terminal
from support.captures import model_taking, random_readings, raw_input, with_middling_margin
from support.engines import engine_for
from support.hardware import need, run_exported_bench

NAMES = ('a"b', "*/", "<script>", "猫")  # four, so "unsure" needs a bit more than they do
CAPTURES = {
    "wired": Camera("yuyv", 8, 10, 1, 1, 3, 2, 2),
    "engine": random_readings(np.random.default_rng(0), "float32", 5, 3),
}


def case(core):
    rng = np.random.default_rng(1)
    model, raw = model_taking(rng, CAPTURES[core], classes=len(NAMES)), raw_input(rng, CAPTURES[core], 4)
    model = with_middling_margin(replace(model, class_names=NAMES), raw)
    assert 0 < (model.predict(raw) == model.unsure).sum() < len(raw)
    return model, raw


@pytest.fixture(scope="module", params=CAPTURES)
def exported(request, tmp_path_factory):
    (model, raw), folder = case(request.param), tmp_path_factory.mktemp(request.param)
    write_verilog(model, folder, core=request.param, data=raw)
    return model, raw, folder


def test_the_exported_bench_passes_on_the_raw_input(exported):
    model, raw, folder = exported
    assert run_exported_bench(folder) == (0, "PASS: 4 images, 16 class sums\n")
    beats, results = ((folder / f"clausewright_vectors_{name}.hex").read_text() for name in ("pixels", "results"))
    assert bytes.fromhex(beats) == raw[..., ::-1].tobytes()
    assert [int(line[:8], 16) for line in results.split()[3::4]] == model.predict(raw).tolist()


def test_verify_takes_raw_input_or_makes_it_up(exported):
    model, raw, folder = exported
    assert verify(model, model.check_images(raw), design=folder, simulator=need("icarus")).passed
    wrong = verify(replace(model, margin=1 << 20), raw, design=folder, simulator="icarus")
    assert wrong.mismatches == (model.predict(raw) != model.unsure).sum()
    assert re.fullmatch(r"image \d: class \d in hardware, unsure in the model", str(wrong.first_mismatches[0]))


def test_verilators_lint_has_nothing_to_say(exported):
    command = [need("verilator"), "--lint-only", "clausewright_axis.v", "clausewright_core.v"]
    done = subprocess.run(command, cwd=exported[2], capture_output=True, text=True)
    assert done.returncode == 0 and "%" not in done.stderr, done.stderr


def test_the_files_describe_both_and_names_stay_text(exported):
    model, _, folder = exported
    core, sheet = ((folder / f"clausewright_{name}").read_text("utf-8") for name in ("core.v", "data_sheet.md"))
    for text in core, sheet:
        assert model.capture.describe() in text and 'The class is 4, for "unsure"' in text
    assert tuple(map(json.loads, re.findall(r"^// Class \d: (.*)$", core, re.MULTILINE))) == NAMES
    assert tuple(map(json.loads, re.findall(r'\d `(".*?")`', sheet))) == NAMES
    assert "<script>" not in re.sub("`.*?`", "", sheet)


def test_masks_record_both(tmp_path):
    model, _ = case("wired")
    described = json.loads(write_masks(model, tmp_path)[1].read_bytes())
    assert (described["margin"], described["preparation"]["capture"]["format"]) == (model.margin, "yuyv")


@pytest.mark.skipif(os.name != "posix", reason="it needs a pseudo-terminal")
@pytest.mark.parametrize("core", CAPTURES)
def test_a_board_takes_raw_input_and_says_unsure(core):
    model, raw = case(core)
    raw = raw[np.argsort(model.predict(raw))[[0, -1]]]
    board = SimulatedBoard(design_of(model, Wired())) if core == "wired" else booted(model, engine_for(model))
    with on_terminal(board) as port, BoardDriver(port, baud=BAUD) as driver:
        assert find_mismatches(Stimulus(model, raw), *driver.classify(model, raw)) == (0, ())
        with pytest.raises(ClausewrightError, match="holds another model"):
            driver.classify(replace(model, margin=0), raw)
        assert driver.retries == 0
