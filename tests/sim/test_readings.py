"""What a device must be passed for a row of readings, and what it answers to a NaN."""

import os
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from clausewright import ClausewrightError, Composite
from clausewright.capture.quantiles import fit_readings
from clausewright.export.c import c_files, write_c
from clausewright.hdl import Wired, write_verilog
from clausewright.hdl.link.driver import BoardDriver
from clausewright.preparation import Preparation
from clausewright.sim import verify
from clausewright.sim.simulation import Options, run_hardware
from clausewright.stimulus import Stimulus
from support.boards import BAUD, SimulatedBoard, booted, design_of, on_terminal
from support.c_tools import assert_c_matches
from support.captures import model_taking
from support.commands import run
from support.engines import engine_for
from support.hardware import run_exported_bench
from support.tools import need_tools

NANS = (0x7FC00000, 0xFFC00000, 0x7F800001, 0xFF800001, 0x7FFFFFFF, 0xFFFFFFFF)
NAMES = ("heat", "Wind (m/s)", "rain")


def model_of(features=3, levels=2, names=(), classes=4, margin=0):
    rng = np.random.default_rng(0)
    readings = fit_readings(rng.integers(-50, 50, (40, features)), levels, names)
    return replace(model_taking(rng, readings, classes=classes), margin=margin)


def with_nans(model):
    """Raw rows, and their answers. A NaN is in the first or the last reading, and the infinities are no NaN."""
    rng, features = np.random.default_rng(1), model.capture.features
    rows, spoilt = rng.uniform(-50, 50, (12, features)), [0, 2, 3, 4, 7, 10]
    rows[1, 0], rows[5, -1] = np.inf, -np.inf
    answers, raw = model.predict(rows), model.device_input(rows)
    words = raw.reshape(len(raw), -1).view("<u4")
    words[spoilt, [0, features - 1] * 3], answers[spoilt] = NANS, model.unsure
    words[:, features:] = NANS[0]  # what fills up the row is ignored
    assert (answers != model.unsure).any()
    return raw, answers.tolist()


def test_python_refuses_a_nan_in_rows_and_in_a_devices_bytes():
    model = model_of(names=NAMES)
    for given in [[np.nan, 0, 0]], with_nans(model)[0]:
        for method in model.predict, model.class_sums:
            with pytest.raises(ClausewrightError, match=r"feature 'heat' of .* is NaN"):
                method(given)


@pytest.mark.parametrize("margin", [0, 2])
@pytest.mark.parametrize("core", ["wired", "engine"])
@pytest.mark.parametrize(("features", "levels", "classes"), [(1, 1, 2), (1, 1, 30), (3, 2, 4), (37, 1, 3)])
def test_a_core_is_unsure_of_a_nan_at_its_full_rate(core, features, levels, classes, margin):
    model = model_of(features, levels, classes=classes, margin=margin)
    shape, (raw, answers) = Wired() if core == "wired" else engine_for(model), with_nans(model)
    got = run_hardware(model, Stimulus(model, raw), Options(core=shape, simulator="amaranth"), lambda _: None)
    ports = shape.ports(model)
    assert (got.classes.tolist(), got.cycles_per_image, got.latency) == (answers, ports.cycles_per_image, ports.latency)
    np.testing.assert_array_equal(got.class_sums, model.class_sums(model.capture.count_levels(raw)))


@pytest.mark.parametrize("core", ["wired", "engine"])
def test_the_axi_ports_are_too(core, tmp_path):
    model = model_of(names=NAMES)
    raw, answers = with_nans(model)
    write_verilog(model, tmp_path, core=core, data=raw)
    assert run_exported_bench(tmp_path) == (0, "PASS: 12 images, 48 class sums\n")
    results = (tmp_path / "clausewright_vectors_results.hex").read_text().split()
    assert [int(line[:8], 16) for line in results[3::4]] == answers
    text = (tmp_path / "clausewright_core.v").read_text()
    assert 'The class is 4, for "unsure", if a reading is NaN.' in text and 'Reading 2: "rain"' in text


@pytest.mark.skipif(os.name != "posix", reason="it needs a pseudo-terminal")
@pytest.mark.parametrize("core", ["wired", "engine"])
def test_a_board_is_too(core):
    model = model_of(1, 1)
    raw, answers = with_nans(model)
    board = SimulatedBoard(design_of(model, Wired())) if core == "wired" else booted(model, engine_for(model))
    with on_terminal(board) as port, BoardDriver(port, baud=BAUD) as driver:
        assert driver.classify(model, raw[:3])[1].tolist() == answers[:3]


@pytest.mark.parametrize("options", [{"sanitize": True}, {"board": "cortex-m0"}])
def test_the_c_is_too(options):
    model = model_of(37)
    raw, answers = with_nans(model)
    assert Stimulus(model, raw).expected()[1].tolist() == answers
    assert assert_c_matches(model, raw, **options).nan_inputs == 2


def test_verify_tries_a_nan_by_itself(tmp_path):
    need_tools("cc")
    model, rows, counted = model_of(), np.zeros((3, 3)), []
    source, _ = write_c(model, tmp_path)
    source.write_text(source.read_text().replace("unusable ?", "unusable > 1 ?"))
    result = verify(model, rows, target="c", design=tmp_path, progress=counted.append)
    assert (result.images, sum(counted), result.mismatches) == (3, 3, 2)
    assert re.fullmatch(
        r"an input with a NaN: class \d in hardware, unsure in the model", str(result.first_mismatches[0])
    )
    assert "over 3 images and 2 inputs with a NaN" in verify(model, rows, simulator="amaranth").verdict("")


def builds(folder, compiler, statements, *flags):
    """With no warning taken as an error, unless `flags` ask for it."""
    need_tools(compiler)
    text = f'#include "model.h"\nmodel_workspace w;\nuint32_t f(void) {{ {statements} }}\n'
    (folder / "main.c").write_text(text)
    return not subprocess.run([compiler, "-fsyntax-only", *flags, "main.c"], cwd=folder, capture_output=True).returncode


@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_only_the_right_type_and_number_of_readings_compile(compiler, tmp_path):
    write_c(model_of(names=NAMES), tmp_path)
    call = "{}; return model_classify(&w, x);".format
    right = (
        "float x[3] = {0}",
        "static const model_reading x[MODEL_READINGS] = {0}",
        "static float y[9]; float *const x = y",
    )
    for declared in right:
        assert builds(tmp_path, compiler, call(declared), "-Wall", "-Wextra", "-Werror", "-pedantic"), declared
    for declared in (
        "int16_t x[3]",
        "int32_t x[3]",
        "double x[3]",
        "uint8_t x[12]",
        "void *x = &w",
        "float x[2]",
        "float x[4]",
    ):
        assert not builds(tmp_path, compiler, call(declared)), declared
    assert compiler == "c++" or builds(tmp_path, compiler, "return model_classify(&w, (float[]){1, 2, 3});")


def macros(model, kind):
    return dict(re.findall(rf"^#define MODEL_{kind}(\w*) (\w+)", c_files(model)["model.h"], re.MULTILINE))


def test_names_follow_their_readings_and_classes():
    model = replace(model_of(names=NAMES), class_names=("ok", "A", "a", "猫"))
    moved = replace(model_of(names=NAMES[::-1]), class_names=model.class_names[::-1])
    assert macros(model, "READING_") == {"HEAT": "0", "WIND_M_S": "1", "RAIN": "2"}
    assert macros(moved, "READING_") == {"HEAT": "2", "WIND_M_S": "1", "RAIN": "0"}
    classes = macros(model, "CLASS_")
    assert len(classes) == 4 and classes["OK"] == "0" and "A" not in classes
    assert macros(moved, "CLASS_") == {name: str(3 - int(index)) for name, index in classes.items()}


def test_the_interface_changes_with_what_firmware_relies_on_and_not_with_training():
    model = model_of(names=NAMES)
    others = [
        model_of(names=NAMES[::-1]),
        model_of(2, names=NAMES[:2]),
        replace(model, class_names=model.class_names[::-1]),
        replace(model, preparation=Preparation(capture=model.capture.with_format("int32"))),
    ]
    assert len({macros(each, "INTERFACE")[""] for each in (model, *others)}) == 5
    assert macros(model_of(levels=7, names=NAMES, margin=3), "INTERFACE") == macros(model, "INTERFACE")


def test_the_command_gives_a_device_whole_numbers(tmp_path):
    model, rows = model_of(), np.random.default_rng(0).integers(-60, 60, (30, 3))
    model.save(tmp_path / "floats.safetensors")
    assert (
        "each int16"
        in run("readings", tmp_path / "floats.safetensors", "int16", "-o", tmp_path / "whole.safetensors").stdout
    )
    whole = Composite.load(tmp_path / "whole.safetensors")
    np.testing.assert_array_equal(whole.class_sums(rows), model.class_sums(rows))
    assert assert_c_matches(whole, rows).nan_inputs == 0
