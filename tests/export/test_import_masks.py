"""Plain masks, our own export read back, and the command."""

import json
import pickle
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from clausewright import ClausewrightError, Composite, Geometry, Preparation, Readings, make_view
from clausewright.export import from_masks, from_tmu, import_file, write_masks
from support.commands import run, run_json
from support.hardware import random_model, small_case
from support.models import composite_of, plain_fired, random_images, random_specialist
from support.public_data import mnist_test_images, public

GEOMETRY = Geometry(5, 7, 2, 2, 3)
INCLUDE = np.random.default_rng(0).random((3, 4, GEOMETRY.literals)) < 0.08
WEIGHTS = np.arange(-5, 7).reshape(3, 4)
SLIDING = {"window": (2, 3), "image_shape": (5, 7, 2)}


@pytest.mark.parametrize("shared", [False, True])
def test_masks_vote_by_the_definition(shared):
    bits = np.random.default_rng(1).integers(2, size=(40, 5, 7, 2))
    model = from_masks(INCLUDE[0] if shared else INCLUDE, WEIGHTS.astype(float), bias=[1, 0, -9], **SLIDING)
    fired = [plain_fired(GEOMETRY, bank, bits.transpose(0, 3, 1, 2) == 1) for bank in INCLUDE]
    sums = np.stack([fired[0 if shared else label] @ WEIGHTS[label] for label in range(3)], 1) + np.array([1, 0, -9])
    assert len(np.unique(sums, axis=0)) > 1 and np.array_equal(model.class_sums(bits), sums)


@pytest.mark.parametrize("features", [1, 521, 65_536, 70_000])
def test_a_vector_of_any_length(features):
    include = np.zeros((2, 2 * features), bool)
    include[0, features - 1] = include[1, features] = True  # the last bit is set; the first is not
    model, bits = from_masks(include, np.eye(2)), np.random.default_rng(2).integers(2, size=(8, features))
    sums = model.class_sums(bits if features <= 65_536 else bits.reshape(8, *model.image_shape))
    assert np.array_equal(sums, np.stack([bits[:, -1], 1 - bits[:, 0]], 1))


def test_the_published_chip(tmp_path):
    golden, output = public("golden/convcotm-mnist.npz"), tmp_path / "chip.safetensors"
    view = "--view", "threshold", "--view-options", "level=76"
    assert run_json("import", golden, "-o", output, "--window", 10, "--image-shape", "28x28", *view)["clauses"] == 128
    assert np.array_equal(Composite.load(output).class_sums(mnist_test_images()), np.load(golden)["class_sums"])


@pytest.mark.parametrize("seed", range(4))
def test_an_export_is_read_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng) if seed else small_case()[0]
    write_masks(model, tmp_path)
    images, back = random_images(rng, 16, model.image_shape), import_file(tmp_path / "masks.npz")
    assert back.class_names == model.class_names and np.array_equal(back.class_sums(images), model.class_sums(images))


def test_an_export_keeps_its_margin_and_capture(tmp_path):
    readings = Readings("int16", ((0, 5), (3,), (-2,)))
    specialist = random_specialist(np.random.default_rng(3), make_view("threshold", level=1), (1, 3, 1), None)
    model = replace(composite_of((1, 3, 1), specialist), margin=2, preparation=Preparation("pad", capture=readings))
    write_masks(model, tmp_path)
    back = import_file(tmp_path / "masks.npz")
    assert (back.margin, back.preparation) == (2, model.preparation)
    with pytest.raises(ClausewrightError, match="an export has its own"):
        import_file(tmp_path / "masks.npz", view="threshold")
    arrays = dict(np.load(tmp_path / "masks.npz"))
    np.savez(tmp_path / "newer.npz", **arrays | {"description": '{"version": 9}'})
    with pytest.raises(ClausewrightError, match=r"version 9.*upgrade"):
        import_file(tmp_path / "newer.npz")


def test_class_names_come_from_the_option_or_the_file(tmp_path):
    np.savez(tmp_path / "m.npz", include=INCLUDE, weights=WEIGHTS, class_names=["x", "y", "z"])
    arguments = "import", tmp_path / "m.npz", "-o", tmp_path / "m.safetensors"
    assert run_json(*arguments)["class_names"] == ["x", "y", "z"]
    assert run_json(*arguments, "--class-names", '猫, "a,b",*/')["class_names"] == ["猫", "a,b", "*/"]


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"include": 2 * INCLUDE}, "", "include holds [2]; give only 0 and 1"),
        ({"include": INCLUDE[..., 1:]}, "", "as many negations"),
        ({"include": INCLUDE[:, :0]}, "", "(3, 0, 38)"),
        ({"include": INCLUDE.astype(str)}, "", "give numbers"),
        ({"include": INCLUDE.astype(object)}, "", "pickled"),
        ({"include": INCLUDE & False}, "", "no clause can ever fire"),
        ({"include": INCLUDE[0], "weights": WEIGHTS.T}, "", "weights has shape (4, 3); give (classes, 4)"),
        ({"include": INCLUDE[0], "weights": WEIGHTS[:1]}, "", "classes, not 1"),
        ({"weights": WEIGHTS / 2}, "", "whole numbers"),
        ({"weights": WEIGHTS * np.nan}, "", "whole numbers"),
        ({"weights": WEIGHTS << 40}, "", "32 bits"),
        ({"weights": None}, "", "lacks the array 'weights'"),
        ({"bias": [1]}, "", "bias has shape (1,)"),
        ({"class_names": "abc"}, "", "class names have shape ()"),
        ({}, "--window 3", "give the image shape too"),
        ({}, "--window 3 --image-shape 5x7x2", "38 literals, but a window of 3×3 on 5×7×2 bits has 48"),
        ({}, "--window 1x2x3 --image-shape 5x7x2", "a height and a width"),
        ({}, "--image-shape 5x7x2", "with no window the masks are flat"),
        ({}, "--image-shape 18", "a height, a width"),
        ({}, "--image-shape big", "like 28x28"),
        ({}, "--class-names a,b", "2 class names for 3 classes"),
        ({}, "--class-names a,b,a", "same name"),
        ({}, "--view edges --image-shape 6x3", "fitted to training images"),
        ({}, "--view threshold --view-options level=0", "from 1 to 255"),
        ({}, "--view threshold --view-options level", "are not like"),
        ({}, "--view-options level=3", "give --view too"),
        ({}, "-o m.npz", "is an input"),
        ({}, "-o .", "is a folder"),
    ],
)
def test_a_fault_is_one_line_and_writes_nothing(tmp_path, monkeypatch, arrays, options, message):
    monkeypatch.chdir(tmp_path)
    given = {"include": INCLUDE, "weights": WEIGHTS} | arrays
    np.savez("m.npz", **{name: array for name, array in given.items() if array is not None})
    result = run("import", "m.npz", "-o", "m.safetensors", *options.split(), "--json", status=1)
    assert message in result.stderr and result.stderr == f"Error: {json.loads(result.stdout)['error']}\n"
    assert [file.name for file in tmp_path.iterdir()] == ["m.npz"]


@pytest.mark.parametrize(("name", "protocol"), [("machine.pkl", 0), ("machine.npz", 4)])
def test_a_pickle_is_refused(tmp_path, name, protocol):
    (tmp_path / name).write_bytes(pickle.dumps({"include": INCLUDE}, protocol))
    with pytest.raises(ClausewrightError, match=r"it is a pickle.*--tmu-script"):
        import_file(tmp_path / name)


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        ("machine.pkl", "a str; give a live TMClassifier"),
        (type("TMOneVsOneClassifier", (), {"initialized": True})(), "a TMOneVsOneClassifier"),
        (type("TMClassifier", (), {"initialized": False})(), "not trained"),
    ],
)
def test_only_a_trained_classifier_is_taken(machine, message):
    with pytest.raises(ClausewrightError, match=message):
        from_tmu(machine)


def test_damaged_files_raise_only_our_error(tmp_path):
    rng, damaged = np.random.default_rng(4), tmp_path / "damaged.npz"
    write_masks(small_case()[0], tmp_path)
    content, arrays = (tmp_path / "masks.npz").read_bytes(), dict(np.load(tmp_path / "masks.npz"))
    for _ in range(100):
        damaged.write_bytes(content[: rng.integers(len(content))])
        with pytest.raises(ClausewrightError):
            import_file(damaged)
        text = list(str(arrays["description"]))
        text[rng.choice([at for at, letter in enumerate(text) if letter.isdigit()])] = rng.choice(["0", "-1", "9" * 20])
        np.savez(damaged, **arrays | {"description": "".join(text)})
        with suppress(ClausewrightError):
            import_file(damaged)
