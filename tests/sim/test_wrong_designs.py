"""`verify` fails on a design that is wrong."""

import re
import shutil

import numpy as np
import pytest

from clausewright import Clauses, ClausewrightError, Geometry, Specialist, make_view
from clausewright.hdl import write_verilog
from clausewright.sim import verify
from support.hardware import need, small_case, with_changed_weight, with_flipped_include
from support.models import composite_of, random_images

# Clause j asks for pixels j and j + 4 of a flat 3×3 image.
GEOMETRY = Geometry(3, 3, 1, 3, 3)
CLAUSES = Clauses.from_include(GEOMETRY, np.eye(5, 18) + np.eye(5, 18, 4))
MODEL = composite_of((3, 3, 1), Specialist("pairs", make_view("threshold"), CLAUSES, np.arange(1, 6), np.arange(5) % 3))
IMAGES = random_images(np.random.default_rng(0), 40, (3, 3, 1))
DARK = np.zeros((2, 3, 3), np.uint8)

# Stands between the bench and the real core, and makes one connection badly.
WRAPPER = """
module clausewright_core(input clk, rst, pixels__valid, results__ready, input [7:0] pixels__payload,
                         output pixels__ready, results__valid, output [6:0] results__payload);
  wire valid, ready;
  wire [6:0] payload;
  reg [7:0] given = 0, cycle = 0;
  always @(posedge clk) given <= rst ? 0 : given + (results__valid && results__ready);
  always @(posedge clk) cycle <= rst ? 0 : cycle + 1;
  reg first = 1;
  always @(posedge clk) first <= 0;
  assign pixels__ready = {ready};
  assign results__valid = {valid};
  assign results__payload = {payload};
  inner core(.clk(clk), .rst({reset}), .pixels__payload(pixels__payload), .pixels__valid({offered}),
             .pixels__ready(ready), .results__payload(payload), .results__valid(valid),
             .results__ready({taken}));
endmodule
"""
SOUND = {
    "valid": "valid",
    "payload": "payload",
    "ready": "ready",
    "reset": "rst",
    "offered": "pixels__valid",
    "taken": "results__ready",
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    need("icarus")
    return write_verilog(MODEL, tmp_path_factory.mktemp("original"))[0].parent


@pytest.fixture
def design(original, tmp_path):
    return shutil.copytree(original, tmp_path / "design")


def edit(design, pattern, replacement):
    path = design / "clausewright_core.v"
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count == 1
    path.write_text(text)


def wrap(design, **faults):
    edit(design, r"module clausewright_core\(", WRAPPER.format(**SOUND | faults) + "module inner(")


def check(design, images=IMAGES):
    return verify(MODEL, images, simulator="icarus", design=design)


@pytest.mark.parametrize(
    "altered",
    [with_flipped_include(MODEL, 2, 2), with_changed_weight(MODEL, 2), with_changed_weight(MODEL, 2, 1000)],
    ids=["include bit", "weight", "wider sums"],
)
def test_a_design_from_an_altered_model(altered, design):
    write_verilog(altered, design)
    result = check(design)
    differing = np.flatnonzero((altered.class_sums(IMAGES) != MODEL.class_sums(IMAGES)).any(1))
    assert not result.passed and result.mismatches == len(differing) > 5
    assert [each.image for each in result.first_mismatches] == differing[:5].tolist()
    assert list(result.first_mismatches[0].hardware_sums) == altered.class_sums(IMAGES)[differing[0]].tolist()
    assert str(result.first_mismatches[0]).startswith(f"image {differing[0]}: class 2 sums to")
    assert result.design_faults == (f"the design in {design} was exported from a different model",)


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"2'h3:(\s+tested)", r"2'h1:\1"),
        (r"(weights\[0\] = \d+'h)(\w+)", lambda m: f"{m[1]}{int(m[2], 16) ^ 2:x}"),
    ],
    ids=["include bit", "weight"],
)
def test_edited_verilog_fails_even_on_images_that_do_not_show_it(pattern, replacement, design):
    edit(design, pattern, replacement)
    shown, hidden = check(design), check(design, DARK)
    assert not shown.passed and shown.mismatches > 0
    assert not hidden.passed and (hidden.mismatches, hidden.clauses_fired) == (0, 0)
    assert "has been changed since it was exported" in hidden.design_faults[0]


def test_the_wrapper_itself_does_no_harm(design):
    wrap(design)
    assert check(design).mismatches == 0


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"valid": "valid && given < 50"}, "deadlocked or lost results: it gave 50 of 120"),
        ({"valid": "0"}, "it gave 0 of 120"),
        ({"valid": "valid || given >= 120"}, "gave more than the 120 class sums"),
        ({"valid": "given == 9 ? 1'bx : valid"}, "X or Z"),
        ({"payload": "given == 9 ? 7'bz : payload"}, "X or Z"),
        ({"payload": "payload | 64"}, "did not mark the last"),
        ({"payload": "results__ready ? payload : cycle"}, "changed a result before it was taken"),
        ({"taken": "1'b1"}, "changed a result before it was taken"),
        ({"reset": "first"}, "gave more than"),
        ({"offered": "1'b1"}, "gave more than"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_design_that_breaks_the_rules_of_its_streams(faults, message, design):
    wrap(design, **faults)
    with pytest.raises(ClausewrightError, match=message):
        check(design)


def test_cxxrtl_catches_a_broken_rule_too(design):
    """Its own `main` must stop on the fault, which leaves the bench unfinished."""
    wrap(design, payload="given > 20 && !results__ready ? cycle : payload")
    with pytest.raises(ClausewrightError, match="changed a result before it was taken"):
        verify(MODEL, IMAGES, simulator=need("cxxrtl"), design=design)


def test_a_design_that_takes_pixels_during_gaps(design):
    wrap(design, offered="pixels__valid || cycle < 20 && given == 0 && cycle > 5")
    assert check(design).mismatches > 0


def test_the_clocks_an_image_are_measured_and_not_taken_on_trust(design):
    wrap(design, offered="pixels__valid && cycle[0]", ready="ready && cycle[0]")
    result = check(design)
    assert (result.mismatches, result.predicted_cycles_per_image, result.cycles_per_image) == (0, 9, 18)


def test_right_sums_with_a_wrong_class(design):
    wrap(design, payload="payload & ~7'h30")
    result = check(design)
    assert result.mismatches == np.count_nonzero(MODEL.predict(IMAGES)) > 0
    assert "class 0 in hardware" in str(result.first_mismatches[0])


def test_verilog_that_does_not_compile(design):
    edit(design, "endmodule", "endmodul")
    with pytest.raises(ClausewrightError, match=r"iverilog failed with status \d+: .*syntax error"):
        check(design)


def test_a_folder_that_is_not_this_models_design(design, tmp_path):
    with pytest.raises(ClausewrightError, match="has other inputs or classes than the model"):
        verify(*small_case(), simulator="icarus", design=design)
    with pytest.raises(ClausewrightError, match=r"there is no clausewright_core\.v in"):
        check(tmp_path)
    (design / "clausewright_core.json").write_text("{}")
    with pytest.raises(ClausewrightError, match=r"cannot read .* export the Verilog again"):
        check(design)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": IMAGES[:0]}, "there are no images"),
        ({"images": np.zeros((1, 4, 3), np.uint8)}, "the images are 4×3×1"),
        ({"simulator": "modelsim"}, "no simulator called 'modelsim'"),
        ({"timeout": 0}, "timeout is 0"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ClausewrightError, match=message):
        verify(MODEL, **{"images": IMAGES, **arguments})
