import json
import os
import resource
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

from clausewright import Clauses, ClausewrightError, Composite, Geometry, Specialist, make_view
from clausewright.files import FileFormat
from clausewright.model_file import MODEL_FORMAT
from support.models import composite_of, random_images, random_specialist

SHAPE = (9, 7, 3)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    specialists = (
        random_specialist(rng, make_view("adaptive-mean", block=5), SHAPE, (3, 2), multiplier=7, sum_range=40),
        random_specialist(rng, make_view("canny", norm="l2"), SHAPE, None, shared=True, settings={"T": 3}),
    )
    return Composite(SHAPE, ('a"b', "猫", "*/"), specialists, (4, 0, -9))


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.safetensors"
    model.save(path)
    return path


def test_a_model_comes_back_whole(model, saved, tmp_path):
    loaded, images = Composite.load(saved), random_images(np.random.default_rng(1), 20, SHAPE)
    assert loaded.class_names == model.class_names
    assert [(s.sum_range, s.settings) for s in loaded.specialists] == [(40, {}), (None, {"T": 3})]
    np.testing.assert_array_equal(loaded.class_sums(images), model.class_sums(images))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


@pytest.mark.parametrize(("low", "high", "bits"), [
    (-128, 127, 8), (-129, 0, 16), (0, 128, 16), (-32768, 32767, 16), (-32769, 0, 32), (0, 32768, 32),
    (-(2**31), 2**31 - 1, 32),
])  # fmt: skip
def test_weights_are_saved_in_the_fewest_bits_that_hold_them(low, high, bits, model, tmp_path):
    weights = np.resize([low, high], 12)
    replace(model, specialists=(replace(model.specialists[0], weights=weights),)).save(tmp_path / "m")
    with MODEL_FORMAT.read(tmp_path / "m") as (_, arrays):
        assert arrays["0.weights"].dtype == f"int{bits}"
    [loaded] = Composite.load(tmp_path / "m").specialists
    assert loaded.weights.dtype == np.int32 and loaded.weights.tolist() == weights.tolist()


@pytest.mark.parametrize("top", [127, 128, 32767, 32768])
def test_clauses_at_the_limits_of_a_width_come_back_at_full_width(top, tmp_path):
    """`top` is the last start, the largest literal and the largest owner."""
    shape = (130, 258, 1)
    geometry = Geometry(*shape, 128, 130)
    boxes = np.array([[0, geometry.patch_rows, 0, min(top, 128)]] * 2)
    clauses = Clauses(geometry, np.array([0, 1, top]), np.array([top, *[top - 2] * (top - 1)]), boxes)
    specialist = Specialist("s", make_view("threshold"), clauses, np.array([3, 5]), np.array([top, 0]))
    composite_of(shape, specialist, classes=top + 1).save(tmp_path / "m")
    [loaded] = Composite.load(tmp_path / "m").specialists
    for name, kind in (("starts", np.int64), ("literals", np.int32), ("boxes", np.int16)):
        np.testing.assert_array_equal(getattr(loaded.clauses, name), getattr(clauses, name).astype(kind), strict=True)
    np.testing.assert_array_equal(loaded.owners, np.int32([top, 0]), strict=True)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(model, tmp_path):
    (tmp_path / "m").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write"):
            model.save(tmp_path / "m")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(tmp_path) == ["m"] and (tmp_path / "m").read_text() == "old"  # noqa: PTH208


def test_the_file_has_the_usual_permissions(saved, tmp_path):
    (tmp_path / "plain").touch()
    assert saved.stat().st_mode == (tmp_path / "plain").stat().st_mode


@given(st.data())
def test_any_cut_or_changed_byte_is_refused_or_harmless(saved, data):
    content, altered = saved.read_bytes(), saved.with_name("altered")
    at = data.draw(st.integers(0, len(content) - 1))
    for bad in (content[:at], content[:at] + bytes([content[at] ^ 1 << at % 7]) + content[at + 1 :]):
        altered.write_bytes(bad)
        try:
            Composite.load(altered).save(altered)
        except ClausewrightError as error:
            assert str(altered) in str(error) and "\n" not in str(error)
        else:
            assert altered.read_bytes() == content


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("0.literals", lambda array: array + np.int32(10**6), "literal outside its window"),
        ("0.literals", lambda array: array.astype(np.float32), "signed integer arrays"),
        ("0.starts", lambda array: array[::-1], "starts must rise"),
        ("0.boxes", lambda array: array + 9, "box is outside its view"),
        ("0.owners", lambda array: array + 1, "does not vote for this model's 3 classes"),
        ("1.weights", lambda array: array[:, :2], "does not vote for this model's 3 classes"),
        ("1.weights", lambda array: array[1:], "needs signed integer weights"),
    ],
)
def test_arrays_that_would_lead_a_kernel_astray_are_refused(name, change, message, saved, tmp_path):
    with MODEL_FORMAT.read(saved) as (header, arrays):
        MODEL_FORMAT.write(tmp_path / "m", header, {**arrays, name: change(arrays[name])})
    with pytest.raises(ClausewrightError, match=message):
        Composite.load(tmp_path / "m")


def test_other_files_are_named_for_what_they_are(tmp_path):
    FileFormat("model", MODEL_FORMAT.version + 1, dict).write(tmp_path / "newer", {}, {})
    FileFormat("checkpoint", 1, dict).write(tmp_path / "checkpoint", {}, {})
    save_file({"a": np.zeros(1)}, tmp_path / "foreign", {"format": json.dumps("pt")})
    expected = {
        "newer": "upgrade Clausewright",
        "checkpoint": "a 'checkpoint' file",
        "foreign": "did not write it",
    }
    for name, message in (expected | {"absent": "there is no model file at"}).items():
        with pytest.raises(ClausewrightError, match=message):
            Composite.load(tmp_path / name)


def test_a_host_view_of_another_shape_is_refused_before_the_kernel(model):
    wrong = replace(model, specialists=(replace(model.specialists[1], view=make_view("hog")),))
    with pytest.raises(ClausewrightError, match="view 'hog' gives"):
        wrong.class_sums(np.zeros((1, *SHAPE), np.uint8))
